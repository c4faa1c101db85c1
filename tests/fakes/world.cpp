#include "tests/fakes/world.h"

#include <utility>

namespace cellsync {

bool World::RunUntil(const std::function<bool()>& done, absl::Duration at_most) {
  const absl::Duration deadline = now_ + at_most;
  while (!done()) {
    if (agenda_.empty() || agenda_.begin()->first > deadline) {
      now_ = deadline;
      return false;
    }
    const auto next = agenda_.extract(agenda_.begin());
    now_ = next.key();
    next.mapped()();
  }
  return true;
}

void World::Trace(std::string_view what) {
  trace_ = (trace_ * 1'000'003) ^ std::hash<std::string_view>()(what) ^
           static_cast<uint64_t>(absl::ToInt64Nanoseconds(now_));
}

void Process::Post(std::function<void()> callback) {
  ready_.push_back(std::move(callback));
  if (ready_.size() == 1) world.At(absl::ZeroDuration(), [this] { RunReady(); });
}

Timer Process::After(absl::Duration delay, std::function<void()> callback) {
  auto timer = std::make_shared<std::function<void()>>(std::move(callback));
  world.At(delay, [this, weak = std::weak_ptr(timer)] {
    if (weak.expired()) return;
    Post([weak] {
      if (const auto due = weak.lock()) (*due)();
    });
  });
  return timer;
}

void Process::Pause(absl::Duration duration) {
  if (std::exchange(paused_, true)) return;
  world.At(duration, [this] {
    paused_ = false;
    RunReady();
  });
}

void Process::RunReady() {
  while (!ready_.empty()) {
    if (before_step && !paused_ && !crashed) before_step();
    if (paused_) return;
    const std::function<void()> callback = std::move(ready_.front());
    ready_.pop_front();
    callback();
  }
}

}  // namespace cellsync
