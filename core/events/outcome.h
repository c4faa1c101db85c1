#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cellsync {

// Those up to kBadValue are tested on the whole event, in this order.
enum class Code : uint8_t {
  kTooLarge,
  kMalformed,
  kUnknownTable,
  kUnknownFunction,
  kUnknownColumn,
  kBadValue,
  kNotFound,
  kCondition,
  kNotNull,
  kCheck,
  kUnique,
  kForeignKey,
  kExclusion,
  kRaised,
  kExpired,
  // No outcome, but the planner's word that PostgreSQL has to decide. The message is the cause.
  kHandOver,
};

std::string_view CodeName(Code code);
Code CodeNamed(std::string_view name);

struct Rejection {
  Code code = Code::kMalformed;
  std::string message;
  std::optional<size_t> op{};
  // As PostgreSQL gives them for the same failure. Empty where it has none.
  std::string sqlstate{};
  std::string constraint{};

  Rejection&& In(std::string_view state) && {
    sqlstate = state;
    return std::move(*this);
  }
  Rejection&& Of(std::string name) && {
    constraint = std::move(name);
    return std::move(*this);
  }
};

// Empty if all is well.
using Fault = std::optional<Rejection>;

// Empty for a code that has none, or several.
std::string_view UsualSqlstate(Code code);
Code CodeOfSqlstate(std::string_view state);
// What ON DELETE RESTRICT gives since PostgreSQL 18.
constexpr std::string_view kRestrictSqlstate = "23001";

template <typename... Args>
Rejection Reject(Code code, fmt::format_string<Args...> format, Args&&... args) {
  return {.code = code,
          .message = fmt::format(format, std::forward<Args>(args)...),
          .sqlstate = std::string(UsualSqlstate(code))};
}

enum class Decider : uint8_t { kCellsync, kPostgres };

// Each has one JSON value for each op, joined with commas.
struct Effects {
  std::string keys{};
  std::string results{};  // Empty unless an op is a call or has `returning`.
};

constexpr size_t kMaxResultBytes = size_t{1} << 20U;
Rejection TooLargeResults();

std::string AppliedOutcome(uint64_t seq, const Effects& effects,
                           Decider decider = Decider::kCellsync);
// Without `seq` for an event that never reached the daemon.
std::string RejectedOutcome(std::optional<uint64_t> seq, const Rejection& rejection,
                            Decider decider = Decider::kCellsync);
// An outcome repeats its event's `digest`, which tells a repeat from another event with that id.
std::string WithDigest(std::string outcome, std::string_view digest);
// The outcome as it was before. Nullopt if it has another digest, or none.
std::optional<std::string> WithoutDigest(std::string_view outcome, std::string_view digest);
bool IsApplied(std::string_view outcome);

}  // namespace cellsync
