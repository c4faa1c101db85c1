// Ids for events that come without one. No other process makes the same.
#pragma once

#include <fmt/core.h>

#include <string>

#include "connectors/loop/scope.h"

namespace cellsync {

class NewIds {
 public:
  explicit NewIds(Runtime& runtime)
      : start_(fmt::format("{:016x}{:016x}-", runtime.Random(), runtime.Random())) {}

  std::string Next() { return start_ + std::to_string(++given_); }

 private:
  const std::string start_;
  uint64_t given_ = 0;
};

}  // namespace cellsync
