#include "connectors/http/server.h"

#include <absl/cleanup/cleanup.h>
#include <microhttpd.h>
#include <netdb.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <list>

namespace cellsync {
namespace {

// For a whole exchange. libmicrohttpd's own timeout starts again with each byte.
constexpr absl::Duration kDeadline = absl::Seconds(5);
// It holds the request line and the headers. A body is never read.
constexpr size_t kConnectionBytes = size_t{16} << 10U;
constexpr rlim_t kMostConnections = 4096;

// The daemon needs sockets of its own.
unsigned MostConnections() {
  rlimit files{};
  Require(getrlimit(RLIMIT_NOFILE, &files) == 0);
  return static_cast<unsigned>(std::min(files.rlim_cur / 2, kMostConnections));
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

class Server final : public Pinned {
 public:
  Server(Loop& loop, HttpRoutes routes, int listener) : loop_(loop), routes_(std::move(routes)) {
    daemon_ = MHD_start_daemon(MHD_USE_EPOLL, 0, nullptr, nullptr, &OnRequest, this,
                               MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT,
                               most_clients_, MHD_OPTION_CONNECTION_MEMORY_LIMIT, kConnectionBytes,
                               MHD_OPTION_NOTIFY_CONNECTION, &OnConnection, this, MHD_OPTION_END);
    Require(daemon_ != nullptr);
    poll_ = Handle<uv_poll_t>::New([this] { Work(); });
    uv_poll_init(loop.Raw(), &poll_->raw,
                 MHD_get_daemon_info(daemon_, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
    uv_poll_start(&poll_->raw, UV_READABLE,
                  [](uv_poll_t* poll, int, int) { Handle<uv_poll_t>::Call(poll); });
    Work();
  }

  ~Server() override {
    poll_.reset();
    MHD_stop_daemon(daemon_);
  }

 private:
  struct Client {
    MHD_Connection* connection;
    absl::Duration deadline;
  };

  static void OnConnection(void* self, MHD_Connection* connection, void** /*context*/,
                           MHD_ConnectionNotificationCode change) {
    Server& server = *static_cast<Server*>(self);
    if (change == MHD_CONNECTION_NOTIFY_CLOSED) return server.Forget(connection);
    // Slow clients must not keep a health check out.
    if (server.clients_.size() + 1 >= server.most_clients_) server.DropOldest();
    server.places_[connection] = server.clients_.insert(
        server.clients_.end(),
        {.connection = connection, .deadline = server.loop_.Elapsed() + kDeadline});
  }

  static MHD_Result OnRequest(void* self, MHD_Connection* connection, const char* path,
                              const char* method, const char* /*version*/, const char* /*body*/,
                              size_t* /*body_size*/, void** /*context*/) {
    HttpAnswer answer = static_cast<Server*>(self)->Answer(method, path);
    const std::unique_ptr<MHD_Response, decltype(&MHD_destroy_response)> response(
        MHD_create_response_from_buffer(answer.body.size(), answer.body.data(),
                                        MHD_RESPMEM_MUST_COPY),
        MHD_destroy_response);
    MHD_add_response_header(response.get(), MHD_HTTP_HEADER_CONTENT_TYPE,
                            answer.content_type.c_str());
    MHD_add_response_header(response.get(), MHD_HTTP_HEADER_CONNECTION, "close");
    return MHD_queue_response(connection, answer.status, response.get());
  }

  HttpAnswer Answer(std::string_view method, const std::string& path) const {
    const auto route = routes_.find(path);
    if (route == routes_.end()) return {.status = 404, .body = "not found\n"};
    if (method != "GET" && method != "HEAD") return {.status = 405, .body = "only GET\n"};
    return route->second();
  }

  void Forget(MHD_Connection* connection) {
    if (const auto place = places_.extract(connection)) clients_.erase(place.mapped());
  }

  // libmicrohttpd sees the hang-up, and closes the connection.
  void DropOldest() {
    MHD_Connection* oldest = clients_.front().connection;
    shutdown(MHD_get_connection_info(oldest, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
             SHUT_RDWR);
    Forget(oldest);
  }

  void Work() {
    MHD_run(daemon_);
    while (!clients_.empty() && clients_.front().deadline <= loop_.Elapsed()) DropOldest();
    absl::Duration wait =
        clients_.empty() ? kDeadline : clients_.front().deadline - loop_.Elapsed();
    if (MHD_UNSIGNED_LONG_LONG millis = 0; MHD_get_timeout(daemon_, &millis) == MHD_YES)
      wait = std::min(wait, absl::Milliseconds(millis));
    timer_ = loop_.After(wait, [this] { Work(); });
  }

  Loop& loop_;
  const HttpRoutes routes_;
  const unsigned most_clients_ = MostConnections();
  std::list<Client> clients_;  // Oldest first.
  std::map<MHD_Connection*, std::list<Client>::iterator> places_;
  MHD_Daemon* daemon_ = nullptr;
  Handle<uv_poll_t>::Ptr poll_;
  Timer timer_;
};

}  // namespace

StatusOr<std::unique_ptr<Pinned>> ServeHttp(Loop& loop, const std::string& host, int port,
                                            HttpRoutes routes) {
  ASSIGN_OR_RETURN(const int listener, ListenOn(host, port));
  return std::make_unique<Server>(loop, std::move(routes), listener);
}

}  // namespace cellsync
