// Messages to systemd. They do nothing unless it started the process.
#pragma once

#include <absl/time/time.h>

#include <optional>
#include <string_view>

namespace cellsync {

bool IsUnderSystemd();
void NotifySystemd(std::string_view message);

// How often systemd wants to hear WATCHDOG=1, if it does.
std::optional<absl::Duration> WatchdogInterval();

}  // namespace cellsync
