// A group of tasks that end together. Once the scope has ended, every wait in it, and every call on
// a connection that was opened in it, fails with Cancelled.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "connectors/loop/runtime.h"
#include "core/base/errors.h"

namespace cellsync {

// Wakes those who wait for something to change. They test their condition again.
class Signal {
 public:
  void Notify();

 private:
  friend class Scope;
  std::vector<Future<bool>> waiters_;
};

class Scope : public Pinned {
 public:
  // Whether a server that is out of reach is waited for, as the daemon does, or is an error.
  enum class Patience : uint8_t { kNone, kEndless };

  explicit Scope(Runtime& runtime, Patience patience = Patience::kNone)
      : runtime_(runtime), patience_(patience) {}
  ~Scope() override { Require(running_ == 0); }

  Runtime& Clock() const { return runtime_; }
  bool IsPatient() const { return patience_ == Patience::kEndless; }

  // A task that fails ends the scope.
  void Spawn(Task<Status> task);
  // The first reason given stands.
  void End(Status reason);
  bool Ended() const { return ended_; }
  // OK until the scope ends, and Cancelled after.
  Status Alive() const { return ended_ ? absl::CancelledError("stopped") : OkStatus(); }

  // What some task is waiting for, such as the error of a step that is being tried again. OK if
  // there is nothing.
  Status Trouble() const { return troubles_.empty() ? OkStatus() : troubles_.front(); }

  // Runs `task`, ends the scope, waits for all its tasks, and returns why it ended.
  Task<Status> Run(Task<Status> task);

  Task<Status> Wait(Signal& signal, absl::Duration at_most = absl::InfiniteDuration());
  Task<Status> Sleep(absl::Duration duration);
  // Runs the tasks side by side to their ends, and returns the first error.
  Task<Status> All(std::vector<Task<Status>> tasks);

  // Called when the scope ends, unless the result has been destroyed by then.
  [[nodiscard]] std::shared_ptr<void> OnEnd(std::function<void()> callback);

 private:
  friend class Waiting;
  Detached Supervise(Task<Status> task);

  Runtime& runtime_;
  const Patience patience_;
  bool ended_ = false;
  Status reason_;
  size_t running_ = 0;
  Future<bool> drained_{runtime_};
  std::list<Future<bool>> waiting_;
  std::list<Status> troubles_;
  std::vector<std::weak_ptr<std::function<void()>>> on_end_;
};

// While it lasts, the scope's trouble is the last reason that it was given.
class Waiting : public Pinned {
 public:
  explicit Waiting(Scope& scope) : scope_(scope) {}
  ~Waiting() override;

  void For(Status reason);

 private:
  Scope& scope_;
  std::optional<std::list<Status>::iterator> trouble_;
};

// Paces the attempts at one step:
//
//   for (Retry retry(scope);;) {
//     auto result = co_await Attempt();
//     const bool again = co_await retry.After(result.status());
//     if (!again) co_return result;
//   }
class Retry : public Pinned {
 public:
  explicit Retry(Scope& scope) : scope_(scope), waiting_(scope) {}

  // Whether to try again, which it says after a pause: only for Unavailable in a patient scope.
  Task<bool> After(Status status);
  Task<Status> Pause();

 private:
  Scope& scope_;
  absl::Duration pause_ = absl::Milliseconds(10);
  Waiting waiting_;
};

// Calls `attempt`, which returns a Task, as Retry does.
template <typename Attempt>
std::invoke_result_t<Attempt> Persist(Scope& scope, Attempt attempt) {
  // Only so is it harmless that g++ 12 destroys a lambda in a co_await expression twice.
  static_assert(std::is_trivially_destructible_v<Attempt>);
  for (Retry retry(scope);;) {
    auto result = co_await attempt();
    const bool again = co_await retry.After(StatusOf(result));
    CO_RETURN_IF_ERROR(scope.Alive());
    if (!again) co_return result;
  }
}

// Logs a warning, unless the same one was logged in the last half minute.
void WarnRarely(std::string_view message);

}  // namespace cellsync
