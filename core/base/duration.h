#pragma once

#include <absl/time/time.h>

#include <string_view>

#include "core/base/errors.h"

namespace cellsync {

// "250ms", "90s", "1h30m" or "30d".
StatusOr<absl::Duration> ParseDuration(std::string_view text);

}  // namespace cellsync
