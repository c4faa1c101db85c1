#include "core/events/outcome.h"

#include <array>

#include "core/base/text.h"

namespace cellsync {

std::string_view CodeName(Code code) {
  constexpr std::array kNames = {"too_large", "malformed", "unknown_table", "unknown_column",
                                 "bad_value", "not_found", "condition",     "not_null",
                                 "check",     "unique",    "foreign_key"};
  return kNames.at(static_cast<size_t>(code));
}

std::string AppliedOutcome(uint64_t seq, std::string_view keys) {
  return fmt::format(R"({{"status": "applied", "seq": {}, "keys": [{}]}})", seq, keys);
}

std::string RejectedOutcome(std::optional<uint64_t> seq, const Rejection& rejection) {
  return fmt::format(R"({{"status": "rejected", {}{}"code": "{}", "message": {}}})",
                     seq ? fmt::format(R"("seq": {}, )", *seq) : "",
                     rejection.op ? fmt::format(R"("op": {}, )", *rejection.op) : "",
                     CodeName(rejection.code), JsonString(rejection.message));
}

bool IsApplied(std::string_view outcome) { return outcome.starts_with(R"({"status": "applied")"); }

}  // namespace cellsync
