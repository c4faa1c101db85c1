#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace cellsync::routine {

// What random() gives after setseed(seed), from PostgreSQL 15 on: xoroshiro128**, seeded by
// SplitMix64.
class RandomStream {
 public:
  explicit RandomStream(double seed) {
    auto mixed = static_cast<uint64_t>(static_cast<int64_t>((0x1p52 - 1) * seed));
    first_ = SplitMix(mixed);
    second_ = SplitMix(mixed);
  }

  double Next() {
    const uint64_t result = std::rotl(first_ * 5, 7) * 9;
    const uint64_t both = first_ ^ second_;
    first_ = std::rotl(first_, 24) ^ both ^ (both << 16U);
    second_ = std::rotl(both, 37);
    return std::ldexp(static_cast<double>(result >> 12U), -52);
  }

 private:
  static uint64_t SplitMix(uint64_t& state) {
    uint64_t value = state += 0x9E3779B97F4A7C15U;
    value = (value ^ (value >> 30U)) * 0xBF58476D1CE4E5B9U;
    value = (value ^ (value >> 27U)) * 0x94D049BB133111EBU;
    return value ^ (value >> 31U);
  }

  uint64_t first_ = 0;
  uint64_t second_ = 0;
};

}  // namespace cellsync::routine
