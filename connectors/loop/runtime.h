// Time, chance and scheduling: libuv's, or the simulator's.
#pragma once

#include <absl/time/time.h>

#include <coroutine>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "connectors/loop/task.h"

namespace cellsync {

// A base for interfaces and for objects that callbacks point to.
class Pinned {
 public:
  Pinned() = default;
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;
  virtual ~Pinned() = default;
};

// Destroying it cancels the callback.
using Timer = std::shared_ptr<void>;

class Runtime : public Pinned {
 public:
  virtual absl::Time Now() = 0;
  // Since some fixed moment. It never goes back.
  virtual absl::Duration Elapsed() = 0;
  // Never 0. Outside the simulator it cannot be predicted.
  virtual uint64_t Random() = 0;
  // Runs `callback` soon, from the top of the stack.
  virtual void Post(std::function<void()> callback) = 0;
  [[nodiscard]] virtual Timer After(absl::Duration delay, std::function<void()> callback) = 0;
};

// A value that arrives later. Copies share it; one coroutine may await it, once.
template <typename T>
class Future {
 public:
  explicit Future(Runtime& runtime) : state_(std::make_shared<State>()) {
    state_->runtime = &runtime;
  }

  // Only the first call counts.
  void Set(T value) const {
    if (IsSet()) return;
    state_->value.emplace(std::move(value));
    if (state_->waiter) state_->runtime->Post([waiter = state_->waiter] { waiter.resume(); });
  }
  bool IsSet() const { return state_->value.has_value(); }

  // NOLINTBEGIN(readability-identifier-naming)
  bool await_ready() const { return IsSet(); }
  void await_suspend(std::coroutine_handle<> waiter) const { state_->waiter = waiter; }
  T await_resume() const { return *std::move(state_->value); }
  // NOLINTEND(readability-identifier-naming)

 private:
  struct State {
    Runtime* runtime = nullptr;
    std::optional<T> value;
    std::coroutine_handle<> waiter;
  };

  std::shared_ptr<State> state_;
};

template <typename T>
Detached RunInto(Future<T> future, Task<T> task) {
  T result = co_await task;
  future.Set(std::move(result));
}

// Starts `task` now. The caller awaits the result before it lets go of anything that the task uses.
template <typename T>
[[nodiscard]] Future<T> Start(Runtime& runtime, Task<T> task) {
  Future<T> future(runtime);
  RunInto(future, std::move(task));
  return future;
}

}  // namespace cellsync
