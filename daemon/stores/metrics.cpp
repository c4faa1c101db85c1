#include "daemon/stores/metrics.h"

#include <array>

#include "core/events/outcome.h"

namespace cellsync {

prometheus::Histogram::BucketBoundaries SecondsBuckets() {
  return {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30};
}

std::string_view RoleName(Role role) {
  constexpr std::array kNames = {"connecting", "standing by", "recovering", "active", "stopping"};
  return kNames.at(static_cast<size_t>(role));
}

Metrics::Metrics()
    : apply_seconds(SecondsBuckets()),
      flush_seconds(SecondsBuckets()),
      cold_read_seconds(SecondsBuckets()) {
  // A series that first appears at 1 has no rate.
  for (int code = 0; code < static_cast<int>(Code::kHandOver); ++code)
    rejected.emplace(CodeName(static_cast<Code>(code)), 0);
}

void Metrics::CountEvents(const Entry& entry, uint64_t seq_before) {
  applied += entry.seq - seq_before - entry.rejected.size();
  repeated += entry.repeats;
  loads += entry.loaded.size();
  ++entries;
  entry_parts += entry.parts;
  for (const Rejected& event : entry.rejected) ++rejected[event.code];
}

}  // namespace cellsync
