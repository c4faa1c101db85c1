// How much weight a part can have, going by how long Redis took over earlier ones.
#pragma once

#include <absl/time/time.h>

#include <algorithm>
#include <vector>

namespace cellsync {

class PartSize {
 public:
  PartSize(size_t servers, absl::Duration exec_time)
      : exec_micros_(absl::ToDoubleMicroseconds(exec_time)), micros_each_(servers, kFirstGuess) {}

  size_t Weight() const {
    return std::max<size_t>(static_cast<size_t>(exec_micros_ / std::ranges::max(micros_each_)), 1);
  }
  // A light part's time is mostly overhead, and says little of a full one's.
  bool IsWorthTiming(size_t weight) const { return 2 * weight >= Weight(); }

  // It is the slow EXECs that matter, so the guess rises fast and falls slowly. A server that was
  // only kept off its core can raise it by one step, and no more.
  void Saw(size_t server, size_t weight, absl::Duration took) {
    double& guess = micros_each_[server];
    const double seen = absl::ToDoubleMicroseconds(took) / static_cast<double>(weight);
    const double step = seen > guess ? kRise : kFall;
    guess += step * (std::min(seen, kMostBelieved * guess) - guess);
    guess = std::clamp(guess, kFirstGuess / kRange, kFirstGuess * kRange);
  }

 private:
  static constexpr double kFirstGuess = 1.5;
  static constexpr double kRange = 12;
  static constexpr double kRise = 0.15;
  static constexpr double kFall = 0.03;
  static constexpr double kMostBelieved = 3;

  const double exec_micros_;
  std::vector<double> micros_each_;  // For a unit of weight, by server.
};

}  // namespace cellsync
