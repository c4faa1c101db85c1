#pragma once

#include <deque>
#include <string>

#include "daemon/status/report.h"

namespace cellsync {

// The latest reports' figures, for `status --watch`.
class Trends {
 public:
  void Add(const Report& report, absl::Duration elapsed);
  void Print() const;

 private:
  std::deque<int64_t> rates_;
  std::deque<int64_t> lags_;
  std::deque<int64_t> dirty_rows_;
  std::optional<int64_t> last_seq_;
  absl::Duration last_elapsed_;
};

void PrintReport(const Config& config, const Report& report);
std::string ReportJson(const Config& config, const Report& report);

}  // namespace cellsync
