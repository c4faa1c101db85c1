// A coroutine that starts when it is awaited.
//
// g++ 12 miscompiles `co_await` in a condition, in `?:`, `&&` or `||`, and with an aggregate
// temporary or a capturing lambda among its arguments. Name the arguments, and give each await a
// statement of its own.
#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

namespace cellsync {

// NOLINTBEGIN(readability-identifier-naming): the language fixes these.
template <typename T>
class [[nodiscard]] Task {
 public:
  struct promise_type {
    struct ResumeCaller : std::suspend_always {
      void await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        if (const auto waiting = self.promise().caller) waiting.resume();
      }
    };

    Task get_return_object() {
      return Task(std::coroutine_handle<promise_type>::from_promise(*this));
    }
    std::suspend_always initial_suspend() noexcept { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void return_value(T value) { result.emplace(std::move(value)); }
    void unhandled_exception() { std::terminate(); }

    std::optional<T> result;
    std::coroutine_handle<> caller;
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Task& operator=(Task&&) = delete;
  ~Task() {
    if (handle_) handle_.destroy();
  }

  bool await_ready() const { return false; }

  // A task that ends at once returns here, rather than resuming its caller deeper in the stack.
  bool await_suspend(std::coroutine_handle<> caller) {
    handle_.resume();
    if (handle_.done()) return false;
    handle_.promise().caller = caller;
    return true;
  }

  T await_resume() { return *std::move(handle_.promise().result); }

 private:
  explicit Task(std::coroutine_handle<promise_type> handle) : handle_(handle) {}

  std::coroutine_handle<promise_type> handle_;
};

// A coroutine that starts at once and frees itself. Whoever starts one waits for it some other way.
struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};
// NOLINTEND(readability-identifier-naming)

}  // namespace cellsync
