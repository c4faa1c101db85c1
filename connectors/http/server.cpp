#include "connectors/http/server.h"

#include <httplib.h>

#include <chrono>
#include <cstring>
#include <future>
#include <mutex>
#include <semaphore>
#include <thread>
#include <utility>

namespace cellsync {
namespace {

constexpr size_t kThreads = 4;
constexpr size_t kMaxWaitingQuestions = 64;
constexpr std::chrono::seconds kTimeout(2);

// httplib's own queue has no limit. With this one, further connections wait in the kernel.
class BoundedPool final : public httplib::TaskQueue {
 public:
  using Accepted = decltype(std::declval<httplib::TaskQueue>().enqueue({}));

  Accepted enqueue(std::function<void()> job) override {
    free_.acquire();
    return pool_.enqueue([this, job = std::move(job)] {
      job();
      free_.release();
    });
  }
  void shutdown() override { pool_.shutdown(); }

 private:
  std::counting_semaphore<> free_{kThreads};
  httplib::ThreadPool pool_{kThreads};
};

class Server final : public Pinned {
 public:
  Server(Loop& loop, HttpRoutes routes)
      : routes_(std::move(routes)), waker_(loop.NewWaker([this] { AnswerAll(); })) {
    server_.new_task_queue = [] { return new BoundedPool; };
    // httplib would set SO_REUSEPORT, and two daemons would then share a port without a word.
    server_.set_socket_options([](auto socket) {
      const int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    });
    server_.set_keep_alive_max_count(1);
    server_.set_keep_alive_timeout(kTimeout.count());
    server_.set_read_timeout(kTimeout);
    server_.set_write_timeout(kTimeout);
    // This runs before a body would be read.
    server_.set_pre_routing_handler(
        [this](const httplib::Request& request, httplib::Response& response) {
          const HttpAnswer answer = Ask(request);
          response.status = answer.status;
          response.set_content(answer.body, answer.content_type);
          return httplib::Server::HandlerResponse::Handled;
        });
  }

  ~Server() override {
    if (!listener_.valid()) return;
    // A stop that comes before the thread listens is lost.
    do {
      if (server_.is_running() && !std::exchange(stopped_, true)) server_.stop();
      AnswerAll();
    } while (listener_.wait_for(std::chrono::milliseconds(5)) != std::future_status::ready);
  }

  Status Listen(const std::string& host, int port) {
    errno = 0;
    if (!server_.bind_to_port(host, port))
      return Invalid("cannot listen on {}:{}: {}", host, port,
                     errno != 0 ? std::strerror(errno) : "no such address");
    listener_ = std::async(std::launch::async, [this] { server_.listen_after_bind(); });
    return OkStatus();
  }

 private:
  HttpAnswer Ask(const httplib::Request& request) {
    const auto route = routes_.find(request.path);
    if (route == routes_.end()) return {.status = 404, .body = "not found\n"};
    if (request.method != "GET" && request.method != "HEAD")
      return {.status = 405, .body = "only GET\n"};
    std::future<HttpAnswer> answer;
    if (const std::lock_guard lock(mutex_); questions_.size() < kMaxWaitingQuestions)
      answer = questions_.emplace_back(route->second).get_future();
    uv_async_send(&waker_->raw);
    if (answer.valid() && answer.wait_for(kTimeout) == std::future_status::ready)
      return answer.get();
    return {.status = 503, .body = "the loop does not answer\n"};
  }

  void AnswerAll() {
    std::unique_lock lock(mutex_);
    auto questions = std::exchange(questions_, {});
    lock.unlock();
    for (auto& question : questions) question();
  }

  const HttpRoutes routes_;
  std::mutex mutex_;
  std::vector<std::packaged_task<HttpAnswer()>> questions_;
  Handle<uv_async_t>::Ptr waker_;
  httplib::Server server_;
  std::future<void> listener_;
  bool stopped_ = false;
};

}  // namespace

StatusOr<std::unique_ptr<Pinned>> ServeHttp(Loop& loop, const std::string& host, int port,
                                            HttpRoutes routes) {
  auto server = std::make_unique<Server>(loop, std::move(routes));
  RETURN_IF_ERROR(server->Listen(host, port));
  return server;
}

}  // namespace cellsync
