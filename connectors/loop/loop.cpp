#include "connectors/loop/loop.h"

#include <absl/time/clock.h>
#include <openssl/rand.h>

#include <fmt/format.h>
#include <array>
#include <csignal>
#include <cstdlib>
#include <utility>

namespace cellsync {
namespace {

struct Job {
  uv_work_t request{};
  std::function<void()> work;
  std::function<void()> done;
};

}  // namespace

Loop::Loop() {
  // Each PostgreSQL connection and each slow Kafka call holds a worker, and none may wait for
  // another.
  setenv("UV_THREADPOOL_SIZE", "16", 1);
  // hiredis writes to sockets that may have closed.
  Require(std::signal(SIGPIPE, SIG_IGN) != SIG_ERR);
  Require(uv_loop_init(&loop_) == 0);
  idle_ = Handle<uv_idle_t>::New([this] { RunPosted(); });
  uv_idle_init(&loop_, &idle_->raw);
}

Loop::~Loop() {
  idle_.reset();
  uv_run(&loop_, UV_RUN_DEFAULT);
  Require(uv_loop_close(&loop_) == 0);
}

Status Loop::Run(Task<Status> task) {
  const Future<Status> result = Start(*this, std::move(task));
  while (!result.IsSet()) {
    // A turn blocks after its idle callbacks unless one of them stops it.
    const bool has_work = uv_run(&loop_, UV_RUN_ONCE) != 0;
    Require(has_work || result.IsSet() || !posted_.empty());
  }
  return result.await_resume();
}

absl::Time Loop::Now() { return absl::Now(); }

absl::Duration Loop::Elapsed() { return absl::Nanoseconds(uv_hrtime()); }

uint64_t Loop::Random() {
  constexpr size_t kDrawnAtOnce = 256;
  while (random_.empty()) {
    random_.resize(kDrawnAtOnce);
    Require(RAND_bytes(reinterpret_cast<unsigned char*>(random_.data()),
                       kDrawnAtOnce * sizeof(uint64_t)) == 1);
    std::erase(random_, 0);
  }
  const uint64_t number = random_.back();
  random_.pop_back();
  return number;
}

void Loop::Post(std::function<void()> callback) {
  posted_.push_back(std::move(callback));
  if (idle_) uv_idle_start(&idle_->raw, Handle<uv_idle_t>::Call);
}

void Loop::RunPosted() {
  uv_idle_stop(&idle_->raw);
  for (const auto& callback : std::exchange(posted_, {})) callback();
  uv_stop(&loop_);
}

Timer Loop::After(absl::Duration delay, std::function<void()> callback) {
  auto timer = Handle<uv_timer_t>::New(std::move(callback));
  uv_timer_init(&loop_, &timer->raw);
  uv_update_time(&loop_);
  const int64_t millis = absl::ToInt64Milliseconds(absl::Ceil(delay, absl::Milliseconds(1)));
  uv_timer_start(&timer->raw, Handle<uv_timer_t>::Call,
                 static_cast<uint64_t>(std::max<int64_t>(millis, 0)), 0);
  return timer;
}

void Loop::Offload(std::function<void()> work, std::function<void()> done) {
  auto* job = new Job{.work = std::move(work), .done = std::move(done)};
  job->request.data = job;
  uv_queue_work(
      &loop_, &job->request, [](uv_work_t* request) { static_cast<Job*>(request->data)->work(); },
      [](uv_work_t* request, int) {
        std::unique_ptr<Job>(static_cast<Job*>(request->data))->done();
      });
}

Handle<uv_async_t>::Ptr Loop::NewWaker(std::function<void()> callback) {
  auto waker = Handle<uv_async_t>::New(std::move(callback));
  uv_async_init(&loop_, &waker->raw, Handle<uv_async_t>::Call);
  return waker;
}

Handle<uv_signal_t>::Ptr Loop::OnSignal(int signal, std::function<void()> callback) {
  auto handler = Handle<uv_signal_t>::New(std::move(callback));
  uv_signal_init(&loop_, &handler->raw);
  uv_signal_start(
      &handler->raw, [](uv_signal_t* raised, int) { Handle<uv_signal_t>::Call(raised); }, signal);
  return handler;
}

std::string ProcessName() {
  std::array<char, UV_MAXHOSTNAMESIZE> host{};
  size_t size = host.size();
  uv_os_gethostname(host.data(), &size);
  return fmt::format("{}/{}", host.data(), uv_os_getpid());
}

}  // namespace cellsync
