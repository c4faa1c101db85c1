// What is asked of PostgreSQL about rows that may be cold, and what it says. It is right about
// every cold row, and is believed about no other.
#pragma once

#include <vector>

#include "core/journal/entry.h"
#include "core/plan/fact_id.h"

namespace cellsync {

struct ColdQuestion {
  enum class Purpose : uint8_t {
    // The families that the lookups lead to: by their keys, by unique values, or as the referrers
    // of a foreign key.
    kLoad,
    kEvict,  // Families by their keys, but none that has a parked row.
    kMove,   // Single rows of any table, each as if it were a family.
  };

  Purpose purpose = Purpose::kLoad;
  std::vector<FactId> lookups{};
  // What the answer may take in Redis. A family that is larger by itself is beyond reach.
  size_t room = SIZE_MAX;
};

// From one snapshot.
struct ColdAnswer {
  // Of one table in one answer. A family that is larger by itself cannot come or go.
  static constexpr size_t kMostRows = 40'000;
  static constexpr size_t kMostBytes = size_t{8} << 20U;
  // Of one value. PostgreSQL does better to deal with more itself.
  static constexpr size_t kMostReferrers = 1000;

  Position position{};
  bool is_in_turn = false;
  std::vector<Family> families{};  // One that was asked for by its key may have no rows.
  // A lookup is in one of these, unless there was no room for it.
  std::vector<FactId> answered{};
  std::vector<FactId> beyond_reach{};
};

}  // namespace cellsync
