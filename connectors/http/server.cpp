#include "connectors/http/server.h"

#include <absl/cleanup/cleanup.h>
#include <netdb.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <list>

#include "connectors/http/exchange.h"
#include "core/base/text.h"

namespace cellsync {
namespace {

constexpr uint64_t kMostRunsInARow = 32;
constexpr absl::Duration kSweepPause = absl::Milliseconds(250);
constexpr size_t kAnswerHeaderBytes = 1024;
// A client that is refused while it sends may never see the answer. So this much is read for
// nothing.
constexpr size_t kMostDiscardedBytes = size_t{32} << 20U;

// The process needs sockets of its own.
size_t PossibleConnections() {
  rlimit files{};
  Require(getrlimit(RLIMIT_NOFILE, &files) == 0);
  return files.rlim_cur - std::min<rlim_t>(files.rlim_cur / 2, 2048);
}

StatusOr<int> ListenOn(const std::string& host, int port) {
  const auto refuse = [&](const char* cause) {
    return Invalid("cannot listen on {}:{}: {}", host, port, cause);
  };
  addrinfo hints{};
  hints.ai_flags = AI_PASSIVE;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found))
    return refuse(gai_strerror(error));
  const absl::Cleanup free_found = [&] { freeaddrinfo(found); };
  int error = 0;
  for (const addrinfo* address = found; address != nullptr && error != EADDRINUSE;
       address = address->ai_next) {
    const int listener = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const int yes = 1;
    if (listener >= 0 && setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) == 0 &&
        bind(listener, address->ai_addr, address->ai_addrlen) == 0 &&
        listen(listener, SOMAXCONN) == 0)
      return listener;
    error = errno;
    if (listener >= 0) close(listener);
  }
  return refuse(std::strerror(error));
}

class Server final : public HttpServer {
 public:
  Server(Loop& loop, HttpSettings settings) : loop_(loop), settings_(std::move(settings)) {
    settings_.most_connections = std::min(settings_.most_connections, PossibleConnections());
    host_->loop = &loop;
    host_->most_held_bytes = settings_.most_held_bytes;
    host_->keeps_alive = settings_.keep_alive > absl::ZeroDuration();
    host_->wake = [this] { WorkSoon(); };
  }

  ~Server() override {
    poll_.reset();
    // libmicrohttpd cannot stop while a connection is suspended.
    for (const Client& client : served_) {
      if (client.exchange) client.exchange->Abandon();
    }
    if (daemon_ != nullptr) MHD_stop_daemon(daemon_);
  }

  Status Start(int listener) {
    const bool has_tls = !settings_.certificate.empty();
    std::string versions = "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1";
    std::array<MHD_OptionItem, 4> tls = {
        {{MHD_OPTION_HTTPS_MEM_CERT, 0, settings_.certificate.data()},
         {MHD_OPTION_HTTPS_MEM_KEY, 0, settings_.private_key.data()},
         {MHD_OPTION_HTTPS_PRIORITIES, 0, versions.data()},
         {MHD_OPTION_END, 0, nullptr}}};
    daemon_ = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (has_tls ? MHD_USE_TLS : 0), 0, nullptr, nullptr,
        &OnRequest, this, MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT,
        static_cast<unsigned>(settings_.most_connections), MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        settings_.connection_bytes, MHD_OPTION_NOTIFY_CONNECTION, &OnConnection, this,
        MHD_OPTION_URI_LOG_CALLBACK, &OnRequestLine, this, MHD_OPTION_NOTIFY_COMPLETED,
        &OnCompleted, this, MHD_OPTION_UNESCAPE_CALLBACK, &KeepEscaped, nullptr, MHD_OPTION_ARRAY,
        has_tls ? &tls.front() : &tls.back(), MHD_OPTION_END);
    if (daemon_ == nullptr && has_tls)
      return Invalid("the TLS certificate and key are not a pair in PEM");
    Require(daemon_ != nullptr);
    poll_ = Handle<uv_poll_t>::New([this] {
      runs_in_a_row_ = 0;
      Work();
    });
    uv_poll_init(loop_.Raw(), &poll_->raw,
                 MHD_get_daemon_info(daemon_, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
    uv_poll_start(&poll_->raw, UV_READABLE,
                  [](uv_poll_t* poll, int, int) { Handle<uv_poll_t>::Call(poll); });
    Work();
    return OkStatus();
  }

  void Drain() override {
    host_->keeps_alive = false;
    if (const int listener = MHD_quiesce_daemon(daemon_); listener >= 0) close(listener);
  }
  size_t Connections() const override { return awaited_.size() + served_.size(); }
  size_t MostConnections() const override { return settings_.most_connections; }
  size_t OpenExchanges() const override { return open_exchanges_; }

 private:
  struct Client;
  using Clients = std::list<Client>;
  struct Client {
    MHD_Connection* connection = nullptr;
    absl::Duration deadline{};
    std::shared_ptr<Exchange> exchange{};
    Clients* list = nullptr;
    Clients::iterator place{};
  };

  static Client& ClientOf(MHD_Connection* connection) {
    return *static_cast<Client*>(
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context);
  }

  // A key can hold an escaped slash, so the path is split first.
  static size_t KeepEscaped(void* /*self*/, MHD_Connection* /*connection*/, char* text) {
    return std::strlen(text);
  }

  static void OnConnection(void* self, MHD_Connection* connection, void** context,
                           MHD_ConnectionNotificationCode change) {
    Server& server = *static_cast<Server*>(self);
    if (change == MHD_CONNECTION_NOTIFY_STARTED) {
      *context = &server.Admit(connection);
      return;
    }
    Client& client = *static_cast<Client*>(*context);
    server.EndExchange(client);
    client.list->erase(client.place);
  }

  static void* OnRequestLine(void* self, const char* /*uri*/, MHD_Connection* connection) {
    Server& server = *static_cast<Server*>(self);
    server.Await(ClientOf(connection), server.settings_.deadline);
    return nullptr;
  }

  static MHD_Result OnRequest(void* self, MHD_Connection* connection, const char* path,
                              const char* method, const char* /*version*/, const char* body,
                              size_t* body_size, void** /*context*/) {
    Server& server = *static_cast<Server*>(self);
    Client& client = ClientOf(connection);
    if (!client.exchange) return server.Begin(client, method, path);
    if (*body_size == 0) return server.Serve(client);
    server.Receive(*client.exchange, {body, std::exchange(*body_size, 0)});
    return MHD_YES;
  }

  static void OnCompleted(void* self, MHD_Connection* connection, void** /*context*/,
                          MHD_RequestTerminationCode /*cause*/) {
    Server& server = *static_cast<Server*>(self);
    server.EndExchange(ClientOf(connection));
    server.Await(ClientOf(connection), server.settings_.keep_alive + server.settings_.deadline);
  }

  Client& Admit(MHD_Connection* connection) {
    // Idle and slow clients must not keep another out.
    if (Connections() + 1 >= settings_.most_connections && !awaited_.empty())
      CutOff(awaited_.front());
    Client& client = awaited_.emplace_back(Client{.connection = connection, .list = &awaited_});
    client.place = std::prev(awaited_.end());
    Await(client, settings_.deadline);
    if (!sweep_) Sweep();
    return client;
  }

  static void MoveTo(Clients& list, Client& client) {
    list.splice(list.end(), *client.list, client.place);
    client.list = &list;
  }

  // libmicrohttpd's own timeout starts again with each byte.
  void Await(Client& client, absl::Duration time) {
    if (client.list == &cut_off_) return;
    client.deadline = loop_.Elapsed() + time;
    MoveTo(awaited_, client);
  }

  void CutOff(Client& client) {
    HangUp(client.connection);
    MoveTo(cut_off_, client);
  }

  void EndExchange(Client& client) {
    if (!client.exchange) return;
    std::exchange(client.exchange, nullptr)->Complete();
    --open_exchanges_;
  }

  void RefuseSize(Exchange& exchange) const {
    exchange.Answer(
        settings_.refusal(413, fmt::format("a body can have {} bytes", settings_.most_body_bytes)));
  }

  void RefuseIfFull(Exchange& exchange) const {
    // Some connections are kept for refusals.
    const bool is_full =
        host_->held_bytes > settings_.most_held_bytes ||
        served_.size() >= settings_.most_connections - (settings_.most_connections / 16);
    if (is_full) exchange.Answer(settings_.refusal(503, "too many requests are under way"));
  }

  MHD_Result Begin(Client& client, const char* method, const char* path) {
    client.exchange = std::make_shared<Exchange>(host_, client.connection, method, path);
    ++open_exchanges_;
    Exchange& exchange = *client.exchange;
    const size_t length =
        ToNumber<size_t>(exchange.Header("Content-Length").value_or("")).value_or(0);
    // The answer's header needs room in the same buffer.
    if (exchange.HeaderBytes() + kAnswerHeaderBytes > settings_.connection_bytes)
      exchange.Answer(settings_.refusal(431, "the request's headers are too large"));
    if (settings_.screen && !exchange.HasAnswer()) settings_.screen(exchange);
    if (!exchange.HasAnswer() && length > settings_.most_body_bytes) RefuseSize(exchange);
    if (!exchange.HasAnswer()) RefuseIfFull(exchange);
    const bool waits_for_leave = exchange.Header("Expect").has_value();
    return exchange.HasAnswer() && (waits_for_leave || length > kMostDiscardedBytes) ? Serve(client)
                                                                                     : MHD_YES;
  }

  void Receive(Exchange& exchange, std::string_view bytes) const {
    if (!exchange.HasAnswer() && exchange.body.size() + bytes.size() > settings_.most_body_bytes)
      RefuseSize(exchange);
    if (!exchange.HasAnswer()) RefuseIfFull(exchange);
    if (!exchange.HasAnswer()) exchange.AddToBody(bytes);
  }

  // It is called again once a suspended exchange has its answer.
  MHD_Result Serve(Client& client) {
    if (client.list == &cut_off_) return MHD_NO;
    Exchange& exchange = *client.exchange;
    if (!exchange.HasAnswer()) settings_.handle(client.exchange);
    if (exchange.HasAnswer() && !exchange.IsStream()) {
      Await(client, settings_.deadline);
    } else {
      MoveTo(served_, client);
    }
    return exchange.SendOrSuspend();
  }

  void Sweep() {
    const absl::Duration now = loop_.Elapsed();
    for (auto next = awaited_.begin(); next != awaited_.end();) {
      Client& client = *next++;
      if (client.deadline <= now) CutOff(client);
    }
    sweep_ = Connections() > 0 ? loop_.After(kSweepPause, [this] { Sweep(); }) : nullptr;
  }

  void WorkSoon() {
    if (!work_) work_ = loop_.After(absl::ZeroDuration(), [this] { Work(); });
  }

  void Work() {
    work_.reset();
    MHD_run(daemon_);
    MHD_UNSIGNED_LONG_LONG millis = 0;
    if (MHD_get_timeout(daemon_, &millis) != MHD_YES) return;
    // libmicrohttpd 0.9.75 claims to have work for as long as a TLS handshake waits for its client.
    if (++runs_in_a_row_ % kMostRunsInARow != 0) return WorkSoon();
    if (!work_) pause_ = loop_.After(absl::Milliseconds(2), [this] { Work(); });
  }

  Loop& loop_;
  HttpSettings settings_;
  const std::shared_ptr<ExchangeHost> host_ = std::make_shared<ExchangeHost>();
  // Each client is in one of these. The first has those that the server waits for, the longest
  // first.
  Clients awaited_;
  Clients served_;
  Clients cut_off_;
  size_t open_exchanges_ = 0;
  MHD_Daemon* daemon_ = nullptr;
  Handle<uv_poll_t>::Ptr poll_;
  uint64_t runs_in_a_row_ = 0;
  Timer work_;
  Timer pause_;
  Timer sweep_;
};

}  // namespace

StatusOr<std::unique_ptr<HttpServer>> HttpServer::Open(Loop& loop, HttpSettings settings) {
  ASSIGN_OR_RETURN(const int listener, ListenOn(settings.host, settings.port));
  auto server = std::make_unique<Server>(loop, std::move(settings));
  RETURN_IF_ERROR(server->Start(listener));
  return server;
}

StatusOr<std::unique_ptr<HttpServer>> ServePages(Loop& loop, const std::string& host, int port,
                                                 HttpRoutes routes) {
  const auto refusal = [](int status, const std::string& cause) {
    return HttpAnswer{.status = status, .body = cause + "\n"};
  };
  const auto handle = [refusal,
                       routes = std::move(routes)](const std::shared_ptr<HttpExchange>& exchange) {
    const auto route =
        exchange->path.size() == 1 ? routes.find("/" + exchange->path[0]) : routes.end();
    if (route == routes.end()) return exchange->Answer(refusal(404, "not found"));
    const bool reads = exchange->method == "GET" || exchange->method == "HEAD";
    exchange->Answer(reads ? route->second() : refusal(405, "only GET"));
  };
  return HttpServer::Open(loop, {.host = host, .port = port, .handle = handle, .refusal = refusal});
}

const char* ReasonPhrase(int status) {
  return MHD_get_reason_phrase_for(static_cast<unsigned>(status));
}

}  // namespace cellsync
