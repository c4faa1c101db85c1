#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cellsync {

// The first five are tested on the whole event, in this order.
enum class Code : uint8_t {
  kTooLarge,
  kMalformed,
  kUnknownTable,
  kUnknownColumn,
  kBadValue,
  kNotFound,
  kCondition,
  kNotNull,
  kCheck,
  kUnique,
  kForeignKey,
};

std::string_view CodeName(Code code);

struct Rejection {
  Code code = Code::kMalformed;
  std::string message;
  std::optional<size_t> op{};
};

// Empty if all is well.
using Fault = std::optional<Rejection>;

template <typename... Args>
Rejection Reject(Code code, fmt::format_string<Args...> format, Args&&... args) {
  return {.code = code, .message = fmt::format(format, std::forward<Args>(args)...)};
}

// `keys` is the ops' keys as JSON, joined with commas.
std::string AppliedOutcome(uint64_t seq, std::string_view keys);
// Without `seq` for an event that never reached the daemon.
std::string RejectedOutcome(std::optional<uint64_t> seq, const Rejection& rejection);
bool IsApplied(std::string_view outcome);

}  // namespace cellsync
