#include "connectors/systemd/notify.h"

#include <systemd/sd-daemon.h>

#include <cstdlib>
#include <string>

namespace cellsync {

bool IsUnderSystemd() { return std::getenv("NOTIFY_SOCKET") != nullptr; }

void NotifySystemd(std::string_view message) { sd_notify(0, std::string(message).c_str()); }

std::optional<absl::Duration> WatchdogInterval() {
  uint64_t micros = 0;
  if (sd_watchdog_enabled(0, &micros) <= 0) return std::nullopt;
  return absl::Microseconds(micros) / 3;
}

}  // namespace cellsync
