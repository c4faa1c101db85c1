#include "core/base/errors.h"

#include <cstdio>
#include <cstdlib>

namespace cellsync {

Status Within(std::string_view context, const Status& status) {
  if (status.ok()) return status;
  return {status.code(), fmt::format("{}: {}", context, Message(status))};
}

void ReportBug(std::source_location where) {
  fmt::print(stderr, "cellsync: assertion failed at {}:{}\n", where.file_name(), where.line());
  std::abort();
}

}  // namespace cellsync
