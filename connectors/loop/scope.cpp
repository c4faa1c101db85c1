#include "connectors/loop/scope.h"

#include <spdlog/spdlog.h>

#include <chrono>
#include <map>
#include <utility>

namespace cellsync {
namespace {

constexpr absl::Duration kLongestPause = absl::Seconds(1);

}  // namespace

void Signal::Notify() {
  for (const Future<bool>& waiter : std::exchange(waiters_, {})) waiter.Set(true);
}

void Scope::Spawn(Task<Status> task) {
  if (!ended_) Supervise(std::move(task));
}

Detached Scope::Supervise(Task<Status> task) {
  ++running_;
  const Status status = co_await task;
  if (!status.ok()) End(status);
  if (--running_ == 0 && ended_) drained_.Set(true);
}

void Scope::End(Status reason) {
  if (std::exchange(ended_, true)) return;
  reason_ = std::move(reason);
  for (const Future<bool>& waiter : waiting_) waiter.Set(false);
  for (const auto& hook : std::exchange(on_end_, {})) {
    if (const auto callback = hook.lock()) (*callback)();
  }
}

Task<Status> Scope::Run(Task<Status> task) {
  const Status status = co_await task;
  End(status);
  if (running_ > 0) co_await drained_;
  co_return reason_;
}

Task<Status> Scope::Wait(Signal& signal, absl::Duration at_most) {
  CO_RETURN_IF_ERROR(Alive());
  const Future<bool> woken(runtime_);
  std::erase_if(signal.waiters_, [](const Future<bool>& waiter) { return waiter.IsSet(); });
  signal.waiters_.push_back(woken);
  const auto place = waiting_.insert(waiting_.end(), woken);
  Timer timer;
  if (at_most != absl::InfiniteDuration())
    timer = runtime_.After(at_most, [woken] { woken.Set(false); });
  co_await woken;
  waiting_.erase(place);
  co_return Alive();
}

Task<Status> Scope::Sleep(absl::Duration duration) {
  Signal never;
  const Status status = co_await Wait(never, duration);
  co_return status;
}

Task<Status> Scope::All(std::vector<Task<Status>> tasks) {
  std::vector<Future<Status>> started;
  started.reserve(tasks.size());
  for (Task<Status>& task : tasks) started.push_back(Start(runtime_, std::move(task)));
  Status first;
  for (const Future<Status>& future : started) {
    const Status status = co_await future;
    first.Update(status);
  }
  co_return first;
}

std::shared_ptr<void> Scope::OnEnd(std::function<void()> callback) {
  auto hook = std::make_shared<std::function<void()>>(std::move(callback));
  std::erase_if(on_end_, [](const auto& other) { return other.expired(); });
  on_end_.push_back(hook);
  return hook;
}

Waiting::~Waiting() {
  if (trouble_) scope_.troubles_.erase(*trouble_);
}

void Waiting::For(Status reason) {
  if (!trouble_) trouble_ = scope_.troubles_.emplace(scope_.troubles_.end());
  **trouble_ = std::move(reason);
}

Task<bool> Retry::After(Status status) {
  if (!absl::IsUnavailable(status) || !scope_.IsPatient() || scope_.Ended()) co_return false;
  WarnRarely(fmt::format("{}; trying again", Message(status)));
  waiting_.For(status);
  const Status paused = co_await Pause();
  co_return paused.ok();
}

Task<Status> Retry::Pause() {
  return scope_.Sleep(std::exchange(pause_, std::min(pause_ * 2, kLongestPause)));
}

void WarnRarely(std::string_view message) {
  static std::map<std::string, std::chrono::steady_clock::time_point> logged;
  const auto now = std::chrono::steady_clock::now();
  std::erase_if(logged,
                [&](const auto& item) { return now - item.second > std::chrono::seconds(30); });
  // Attempts differ in their figures, such as how long they took.
  std::string kind(message);
  const size_t details = kind.find(" (after ");
  if (details != std::string::npos) kind.resize(details);
  if (logged.emplace(kind, now).second) spdlog::warn("{}", message);
}

}  // namespace cellsync
