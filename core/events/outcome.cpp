#include "core/events/outcome.h"

#include <algorithm>
#include <array>

#include "core/base/text.h"

namespace cellsync {
namespace {

struct CodeFacts {
  std::string_view name;
  std::string_view sqlstate{};
};

// In the order of Code.
constexpr auto kCodes = std::to_array<CodeFacts>({{"too_large"},
                                                  {"malformed"},
                                                  {"unknown_table", "42P01"},
                                                  {"unknown_function", "42883"},
                                                  {"unknown_column", "42703"},
                                                  {"bad_value"},
                                                  {"not_found"},
                                                  {"condition"},
                                                  {"not_null", "23502"},
                                                  {"check", "23514"},
                                                  {"unique", "23505"},
                                                  {"foreign_key", "23503"},
                                                  {"exclusion", "23P01"},
                                                  {"raised"},
                                                  {"expired"},
                                                  {"handed_over"}});
static_assert(kCodes.size() == static_cast<size_t>(Code::kHandOver) + 1);

std::string_view Ending(Decider decider) {
  return decider == Decider::kPostgres ? R"(, "decided_by": "postgres"})" : "}";
}

std::string DigestEnding(std::string_view digest) {
  return fmt::format(R"(, "digest": {}}})", JsonString(digest));
}

}  // namespace

std::string_view CodeName(Code code) { return kCodes.at(static_cast<size_t>(code)).name; }

Code CodeNamed(std::string_view name) {
  const auto* found = std::ranges::find(kCodes, name, &CodeFacts::name);
  return found != kCodes.end() ? static_cast<Code>(found - kCodes.begin()) : Code::kRaised;
}

std::string_view UsualSqlstate(Code code) { return kCodes.at(static_cast<size_t>(code)).sqlstate; }

Code CodeOfSqlstate(std::string_view state) {
  // Besides class 22: a row too large for its index, and a value for a generated column.
  if (state.starts_with("22") || state == "54000" || state == "428C9") return Code::kBadValue;
  if (state == kRestrictSqlstate) return Code::kForeignKey;
  const auto* found = std::ranges::find(kCodes, state, &CodeFacts::sqlstate);
  const bool is_constraint = state.starts_with("23") && found != kCodes.end();
  return is_constraint ? static_cast<Code>(found - kCodes.begin()) : Code::kRaised;
}

Rejection TooLargeResults() {
  return Reject(Code::kTooLarge, "its results take more than {} bytes", kMaxResultBytes);
}

std::string AppliedOutcome(uint64_t seq, const Effects& effects, Decider decider) {
  const std::string results =
      effects.results.empty() ? "" : fmt::format(R"(, "results": [{}])", effects.results);
  return fmt::format(R"({{"status": "applied", "seq": {}, "keys": [{}]{}{})", seq, effects.keys,
                     results, Ending(decider));
}

std::string RejectedOutcome(std::optional<uint64_t> seq, const Rejection& rejection,
                            Decider decider) {
  std::string json = R"({"status": "rejected", )";
  if (seq) json += fmt::format(R"("seq": {}, )", *seq);
  if (rejection.op) json += fmt::format(R"("op": {}, )", *rejection.op);
  json += fmt::format(R"("code": "{}", )", CodeName(rejection.code));
  if (!rejection.sqlstate.empty())
    json += fmt::format(R"("sqlstate": {}, )", JsonString(rejection.sqlstate));
  if (!rejection.constraint.empty())
    json += fmt::format(R"("constraint": {}, )", JsonString(rejection.constraint));
  return fmt::format(R"({}"message": {}{})", json, JsonString(rejection.message), Ending(decider));
}

std::string WithDigest(std::string outcome, std::string_view digest) {
  if (digest.empty()) return outcome;
  outcome.pop_back();
  return outcome += DigestEnding(digest);
}

std::optional<std::string> WithoutDigest(std::string_view outcome, std::string_view digest) {
  const std::string ending = DigestEnding(digest);
  if (!outcome.ends_with(ending)) return std::nullopt;
  outcome.remove_suffix(ending.size());
  return std::string(outcome) + '}';
}

bool IsApplied(std::string_view outcome) { return outcome.starts_with(R"({"status": "applied")"); }

}  // namespace cellsync
