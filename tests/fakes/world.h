// Simulated time, chance and processes. One seed gives one trace.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "connectors/loop/scope.h"

namespace cellsync {

class World {
 public:
  explicit World(uint64_t seed) : dice_(seed) {}

  absl::Duration Elapsed() const { return now_; }
  absl::Time Now() const { return absl::FromUnixSeconds(1'800'000'000) + now_; }
  uint64_t Random() { return dice_() | 1U; }
  size_t Below(size_t limit) { return dice_() % limit; }
  absl::Duration UpTo(absl::Duration most) {
    return most * static_cast<int64_t>(Below(1000)) / 1000;
  }

  // Whether something goes wrong here. `rarity` times rarer than the run's usual.
  bool Fault(size_t rarity = 1) { return one_fault_in != 0 && Below(one_fault_in * rarity) == 0; }
  absl::Duration Latency() { return UpTo(Fault(2) ? absl::Seconds(4) : absl::Milliseconds(4)); }

  void At(absl::Duration delay, std::function<void()> action) {
    agenda_.emplace(now_ + std::max(delay, absl::ZeroDuration()), std::move(action));
  }
  // Returns whether `done` came true before the time ran out.
  bool RunUntil(const std::function<bool()>& done, absl::Duration at_most);

  void Trace(std::string_view what);
  uint64_t TraceHash() const { return trace_; }
  void Fail(std::string why) { failures.push_back(std::move(why)); }

  size_t one_fault_in = 0;  // 0: none.
  std::vector<std::string> failures;

 private:
  std::mt19937_64 dice_;
  absl::Duration now_;
  std::multimap<absl::Duration, std::function<void()>> agenda_;
  uint64_t trace_ = 0;
};

// It must outlive the world's agenda.
class Process final : public Runtime {
 public:
  explicit Process(World& the_world) : world(the_world) {}

  absl::Time Now() override { return world.Now(); }
  absl::Duration Elapsed() override { return world.Elapsed(); }
  uint64_t Random() override { return world.Random(); }
  void Post(std::function<void()> callback) override;
  Timer After(absl::Duration delay, std::function<void()> callback) override;

  void Pause(absl::Duration duration);

  World& world;
  // Its scopes have been ended and its code only unwinds, so it reaches no server any more.
  bool crashed = false;
  // Called where it is about to go on after an await.
  std::function<void()> before_step;

 private:
  void RunReady();

  bool paused_ = false;
  std::deque<std::function<void()>> ready_;
};

// A connection. Requests arrive in order, and any of them or its reply can be lost or late.
class Wire {
 public:
  Wire(Process& process, Scope& scope, const bool& server_is_up)
      : process_(process),
        scope_(scope),
        up_(server_is_up),
        on_end_(scope.OnEnd([this] { Cancel(); })) {}

  // `serve` may run after the caller has had an error and is gone, so it owns what it uses.
  template <typename T>
  Future<T> Call(std::string_view what, std::function<T()> serve) {
    World& world = process_.world;
    Future<T> result(process_);
    if (scope_.Ended()) {
      result.Set(scope_.Alive());
      return result;
    }
    world.Trace(what);
    std::erase_if(pending_, [](const auto& settle) { return settle(OkStatus()); });
    pending_.emplace_back([result](const Status& error) {
      if (!error.ok()) result.Set(error);
      return result.IsSet();
    });
    const bool gives_up = world.Fault();
    if (gives_up)
      world.At(world.Latency(), [result] { result.Set(Unavailable("the connection broke")); });
    if (gives_up && world.Below(2) == 0) return result;
    arrival_ = std::max(arrival_, world.Elapsed() + world.Latency());
    const absl::Duration straggle =
        gives_up && world.Below(2) == 0 ? world.UpTo(absl::Seconds(5)) : absl::ZeroDuration();
    world.At(arrival_ + straggle - world.Elapsed(), [&world, &up = up_, result, gives_up,
                                                     serve = std::move(serve)] {
      auto reply = std::make_shared<T>(up ? serve() : T(Unavailable("the server is down")));
      if (!gives_up) world.At(world.Latency(), [result, reply] { result.Set(std::move(*reply)); });
    });
    return result;
  }

  template <typename T>
  Task<T> Ask(std::string what, std::function<T()> serve) {
    const Future<T> reply = Call<T>(what, std::move(serve));
    T result = co_await reply;
    CO_RETURN_IF_ERROR(scope_.Alive());
    co_return result;
  }

 private:
  void Cancel() {
    for (const auto& settle : std::exchange(pending_, {})) settle(scope_.Alive());
  }

  Process& process_;
  Scope& scope_;
  const bool& up_;
  absl::Duration arrival_;
  // Each fails its call unless given OK, and returns whether the call is over.
  std::vector<std::function<bool(const Status&)>> pending_;
  std::shared_ptr<void> on_end_;
};

}  // namespace cellsync
