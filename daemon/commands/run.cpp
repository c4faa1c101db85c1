#include <spdlog/spdlog.h>

#include <array>
#include <csignal>
#include <functional>

#include "connectors/systemd/notify.h"
#include "daemon/commands/commands.h"
#include "daemon/pipeline/daemon.h"

namespace cellsync {
namespace {

// Below the unit's TimeoutStopSec.
constexpr absl::Duration kStopTimeout = absl::Seconds(75);

void Announce(Role role) {
  constexpr std::array kNames = {"connecting", "standing by", "recovering", "active", "stopping"};
  const std::string_view name = kNames.at(static_cast<size_t>(role));
  spdlog::info("{}", name);
  // Ready means that the configuration fits the stores, which a standby knows too.
  NotifySystemd(fmt::format("{}STATUS={}", role == Role::kStandby ? "READY=1\n" : "", name));
}

// From the loop, so that a loop that is stuck gets the daemon restarted.
Task<Status> FeedWatchdog(Scope& scope, absl::Duration interval) {
  for (;;) {
    NotifySystemd("WATCHDOG=1");
    CO_RETURN_IF_ERROR(co_await scope.Sleep(interval));
  }
}

}  // namespace

Task<Status> RunCommand(Context& context) {
  if (!context.config.http_listen.empty())
    spdlog::warn("http.listen is set, but this version serves no HTTP");
  Daemon daemon(context.loop, context.connectors, context.config, Announce);
  Timer deadline;
  const std::function<void()> stop = [&] {
    if (deadline) return daemon.Abort(OkStatus());
    NotifySystemd("STOPPING=1");
    deadline = context.loop.After(kStopTimeout, [&] {
      daemon.Abort(Unavailable("the flush took over {}", absl::FormatDuration(kStopTimeout)));
    });
    daemon.Stop();
  };
  const auto on_terminate = context.loop.OnSignal(SIGTERM, stop);
  const auto on_interrupt = context.loop.OnSignal(SIGINT, stop);
  if (const auto interval = WatchdogInterval())
    context.scope.Spawn(FeedWatchdog(context.scope, *interval));
  const Status status = co_await daemon.Run();
  if (status.ok()) spdlog::info("stopped");
  co_return status;
}

}  // namespace cellsync
