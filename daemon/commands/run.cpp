#include <spdlog/spdlog.h>

#include <csignal>
#include <functional>

#include "connectors/http/server.h"
#include "connectors/postgres/parked_rows.h"
#include "connectors/systemd/notify.h"
#include "daemon/commands/commands.h"
#include "daemon/service/dead_letters.h"
#include "daemon/service/exposition.h"
#include "daemon/service/metrics_page.h"
#include "daemon/term/daemon.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

// Below the unit's TimeoutStopSec.
constexpr absl::Duration kStopTimeout = absl::Seconds(75);
constexpr absl::Duration kTick = absl::Seconds(1);

// The daemon, with all that tells the outside about it.
class Service : public Pinned {
 public:
  explicit Service(Context& context)
      : context_(context),
        daemon_(context.loop, context.connectors, context.config,
                [this](Role role) { Announce(role); }),
        dead_letters_(context) {}

  Task<Status> Run(const std::optional<Endpoint>& listen) {
    Scope& scope = context_.scope;
    daemon_.RereadWith([this] { return LoadConfig(context_.config.path); });
    std::unique_ptr<HttpServer> http;
    if (listen) {
      auto server = ServePages(context_.loop, listen->host, listen->port, Routes());
      if (!server.ok())
        co_return Invalid("{}; each daemon on a host needs its own http.listen or --listen",
                          Message(server.status()));
      http = *std::move(server);
      scope.Spawn(WhileActive(&Service::CountParkedRows));
    }
    if (!context_.config.dead_letter.empty()) scope.Spawn(WhileActive(&Service::SendDeadLetters));
    if (IsUnderSystemd()) scope.Spawn(ReportToSystemd());
    scope.Spawn(WatchForBlocks());
    for (const int signal : {SIGTERM, SIGINT})
      on_signals_.push_back(context_.loop.OnSignal(signal, [this] { Stop(); }));
    const Status status = co_await daemon_.Run();
    deadline_.reset();
    if (status.ok()) spdlog::info("stopped");
    if (!status.ok()) NotifySystemd("STATUS=" + Printable(Message(status)));
    co_return status;
  }

 private:
  Vitals Observe() const {
    Vitals vitals = daemon_.Observe();
    if (!block_.ok() && MayBeBlocked(vitals)) vitals.trouble = block_;
    return vitals;
  }

  bool MayBeBlocked(const Vitals& vitals) const {
    return vitals.role == Role::kConnecting || vitals.role == Role::kRecovering ||
           vitals.dirty_age > context_.config.flush_interval + kTick;
  }

  // A statement that waits for a lock does not fail, so only another session can tell why.
  Task<Status> WatchForBlocks() {
    for (;;) {
      CO_RETURN_IF_ERROR(co_await context_.scope.Sleep(kTick));
      StatusOr<Value> block = Value();
      if (MayBeBlocked(daemon_.Observe())) block = co_await context_.FindBlock();
      if (block.ok() && *block) WarnRarely(**block);
      block_ = block.ok() && *block ? Unavailable("{}", **block) : block.status();
    }
  }

  void Stop() {
    if (deadline_) return daemon_.Abort(OkStatus());
    NotifySystemd("STOPPING=1");
    deadline_ = context_.loop.After(kStopTimeout, [this] {
      daemon_.Abort(Unavailable("the flush took over {}", absl::FormatDuration(kStopTimeout)));
    });
    daemon_.Stop();
  }

  void Announce(Role role) {
    spdlog::info("{}", RoleName(role));
    // Ready means that the configuration fits the stores, which a standby knows too.
    NotifySystemd(fmt::format("{}STATUS={}", role == Role::kStandby ? "READY=1\n" : "", Summary()));
  }

  std::string Summary() const {
    const Vitals vitals = Observe();
    if (!vitals.trouble.ok())
      return fmt::format("{}: {}", RoleName(vitals.role), Printable(Message(vitals.trouble)));
    if (vitals.role != Role::kActive) return std::string(RoleName(vitals.role));
    int64_t lag = 0;
    for (const auto& [partition, events] : vitals.lag) lag += events;
    return fmt::format("active: {} applied, {} waiting, {}",
                       Counted(static_cast<int64_t>(context_.connectors.metrics.applied), "event"),
                       Grouped(lag), Counted(static_cast<int64_t>(vitals.dirty_rows), "dirty row"));
  }

  HttpRoutes Routes() {
    const auto metrics = [this] {
      return HttpAnswer{.body = MetricsText(context_.config, context_.connectors.metrics, Observe(),
                                            parked_rows_),
                        .content_type = kMetricsContentType};
    };
    const auto health = [this] {
      return HttpAnswer{.body = fmt::format("{}\n", RoleName(daemon_.Observe().role))};
    };
    const auto readiness = [this] {
      return HttpAnswer{.status = Observe().IsReady() ? 200 : 503, .body = Summary() + "\n"};
    };
    return {{"/metrics", metrics}, {"/healthz", health}, {"/readyz", readiness}};
  }

  // From the loop, so that a loop that is stuck gets the daemon restarted.
  Task<Status> ReportToSystemd() {
    const auto watchdog = WatchdogInterval();
    for (;;) {
      NotifySystemd(fmt::format("{}STATUS={}", watchdog ? "WATCHDOG=1\n" : "", Summary()));
      CO_RETURN_IF_ERROR(co_await context_.scope.Sleep(std::min(kTick, watchdog.value_or(kTick))));
    }
  }

  // No failure of such a chore is a reason to stop.
  Task<Status> WhileActive(Task<Status> (Service::*chore)()) {
    for (;;) {
      CO_RETURN_IF_ERROR(co_await context_.scope.Sleep(kTick));
      if (daemon_.Observe().role != Role::kActive) {
        parked_rows_.reset();
        continue;
      }
      Task<Status> task = (this->*chore)();
      const Status status = co_await task;
      CO_RETURN_IF_ERROR(context_.scope.Alive());
      if (!status.ok()) WarnRarely(fmt::format("{}; trying again", Message(status)));
    }
  }

  Task<Status> CountParkedRows() {
    CO_ASSIGN_OR_RETURN(parked_rows_, co_await context_.WithSql(&CountParked));
    co_return OkStatus();
  }

  Task<Status> SendDeadLetters() {
    for (;;) {
      CO_ASSIGN_OR_RETURN(const size_t sent, co_await dead_letters_.SendSome());
      if (sent == 0) co_return OkStatus();
    }
  }

  Context& context_;
  Daemon daemon_;
  DeadLetters dead_letters_;
  Timer deadline_;
  std::vector<Handle<uv_signal_t>::Ptr> on_signals_;
  Status block_;
  std::optional<int64_t> parked_rows_;
};

}  // namespace

Task<Status> RunCommand(Context& context, const std::optional<Endpoint>& listen) {
  Service service(context);
  const std::optional<Endpoint> endpoint = listen ? listen : context.config.http_listen;
  // The service's tasks end here, while it still exists.
  const Status status = co_await context.scope.Run(service.Run(endpoint));
  co_return status;
}

}  // namespace cellsync
