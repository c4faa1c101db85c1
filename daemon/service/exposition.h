#pragma once

#include <optional>
#include <string>

#include "config/config.h"
#include "daemon/stores/metrics.h"

namespace cellsync {

// In Prometheus's text format. docs/monitoring.md describes each metric.
std::string MetricsText(const Config& config, const Metrics& metrics, const Vitals& vitals,
                        std::optional<int64_t> parked_rows);

}  // namespace cellsync
