#pragma once

#include <absl/time/time.h>

#include <optional>
#include <string>

namespace cellsync {

// The zone that PostgreSQL's `TimeZone` setting names, if this host knows it. The first call for a
// name reads a file.
std::optional<absl::TimeZone> LoadPostgresZone(const std::string& name);

}  // namespace cellsync
