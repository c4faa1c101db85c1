#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace cellsync {

// How far a follower has got. It moves in the same transaction as the follower's data.
struct Position {
  uint64_t installation = 0;
  uint64_t epoch = 0;   // New at each `migrate` or `reset`: what was planned before is void.
  int64_t offset = -1;  // Of the last journal record that counted.
  uint64_t claim = 0;   // That record's term, and its number in the term.
  uint64_t number = 0;
  uint64_t entry = 0;  // The id of the last entry applied.

  // A Redis server can also have the first `parts` of the entry after that, whose id is `entered`.
  uint32_t parts = 0;
  uint64_t entered = 0;

  bool operator==(const Position&) const = default;
  // Positions of one epoch are in this order.
  using Reach = std::pair<int64_t, uint32_t>;
  Reach Reached() const { return {offset, parts}; }
  // Whether it is `other`, or further on in the same term.
  bool Covers(const Position& other) const {
    return epoch == other.epoch && claim == other.claim && Reached() >= other.Reached();
  }

  std::string Text() const;
  static std::optional<Position> Parse(std::string_view text);
};

}  // namespace cellsync
