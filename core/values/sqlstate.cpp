#include "core/values/sqlstate.h"

#include <absl/strings/cord.h>
#include <re2/re2.h>

namespace cellsync {
namespace {

constexpr const char* kStatePayload = "cellsync/sqlstate";

}  // namespace

Status WithSqlstate(std::string_view state, Status status) {
  status.SetPayload(kStatePayload, absl::Cord(std::string(state)));
  return status;
}

std::string SqlstateOf(const Status& status) {
  const auto state = status.GetPayload(kStatePayload);
  return state ? std::string(*state) : std::string(sqlstate::kSyntax);
}

std::string WithSmallNumbers(std::string_view text) {
  static const RE2 kDigits(R"(\d+)");
  std::string small(text);
  RE2::GlobalReplace(&small, kDigits, "1");
  return small;
}

}  // namespace cellsync
