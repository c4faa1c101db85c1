#include <spdlog/spdlog.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <sstream>

#include "connectors/systemd/notify.h"
#include "daemon/api/api.h"
#include "daemon/commands/commands.h"

namespace cellsync {
namespace {

StatusOr<std::string> ReadPem(const StatusOr<std::string>& path) {
  if (!path.ok() || path->empty()) return path;
  const std::ifstream file(*path);
  std::ostringstream text;
  text << file.rdbuf();
  if (text.view().empty()) return Invalid("api.tls: {} is empty, or cannot be read", *path);
  return text.str();
}

class ApiService : public Pinned {
 public:
  ApiService(Context& context, std::string config_path, Tokens tokens)
      : context_(context), config_path_(std::move(config_path)), api_(context, std::move(tokens)) {}

  Task<Status> Run(Endpoint listen) {
    HttpSettings settings{.host = listen.host, .port = listen.port};
    CO_ASSIGN_OR_RETURN(settings.certificate, ReadPem(context_.config.api.certificate_file));
    CO_ASSIGN_OR_RETURN(settings.private_key, ReadPem(context_.config.api.key_file));
    const bool has_tls = !settings.certificate.empty();
    CO_RETURN_IF_ERROR(api_.Start(std::move(settings)));
    for (const int signal : {SIGTERM, SIGINT})
      on_signals_.push_back(context_.loop.OnSignal(signal, [this] { Stop(); }));
    on_signals_.push_back(context_.loop.OnSignal(SIGHUP, [this] {
      reload_.Notify();
      wants_reload_ = true;
    }));
    context_.scope.Spawn(ReloadTokens());
    spdlog::info("serving {} on {}:{}", has_tls ? "HTTPS" : "HTTP", listen.host, listen.port);
    NotifySystemd("READY=1");
    while (!is_stopping_) {
      NotifySystemd("WATCHDOG=1");
      CO_RETURN_IF_ERROR(co_await context_.scope.Wait(stop_, absl::Seconds(1)));
    }
    NotifySystemd("STOPPING=1");
    CO_RETURN_IF_ERROR(co_await api_.Drain());
    spdlog::info("stopped");
    co_return OkStatus();
  }

 private:
  // The second signal does not wait for requests.
  void Stop() {
    if (std::exchange(is_stopping_, true)) context_.scope.End(OkStatus());
    stop_.Notify();
  }

  Task<Status> ReloadTokens() {
    const std::function<StatusOr<Tokens>()> load = [this]() -> StatusOr<Tokens> {
      ASSIGN_OR_RETURN(const Config config, LoadConfig(config_path_));
      return Tokens::From(config.api);
    };
    for (;;) {
      while (!std::exchange(wants_reload_, false))
        CO_RETURN_IF_ERROR(co_await context_.scope.Wait(reload_));
      auto tokens = co_await context_.loop.Offload(load);
      if (tokens.ok()) {
        api_.SetTokens(*std::move(tokens));
        spdlog::info("read the tokens again");
      } else {
        spdlog::error("{}; the tokens stay as they were", Message(tokens.status()));
      }
    }
  }

  Context& context_;
  const std::string config_path_;
  Api api_;
  bool is_stopping_ = false;
  bool wants_reload_ = false;
  Signal stop_;
  Signal reload_;
  std::vector<Handle<uv_signal_t>::Ptr> on_signals_;
};

// A shell's usual limit of 1,024 files would allow few streams.
void AllowAllFiles() {
  rlimit files{};
  Require(getrlimit(RLIMIT_NOFILE, &files) == 0);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace

Task<Status> ServeCommand(Context& context, const std::string& config_path,
                          const std::optional<Endpoint>& listen) {
  CO_ASSIGN_OR_RETURN(Tokens tokens, Tokens::From(context.config.api));
  AllowAllFiles();
  // Most of a connection's buffer is never used, and with huge pages it would take memory all the
  // same.
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  context.connectors.database_patience = Context::kPatience;
  ApiService service(context, config_path, std::move(tokens));
  const Endpoint endpoint = listen.value_or(context.config.api.listen);
  // The service's tasks end here, while it still exists.
  const Status status = co_await context.scope.Run(service.Run(endpoint));
  co_return status;
}

}  // namespace cellsync
