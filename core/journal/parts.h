// An entry as Redis takes it: in parts, each of which is one transaction on each server.
#pragma once

#include <vector>

#include "core/journal/entry.h"

namespace cellsync {

// It points into its entry. No row, unique value, total or id is in two parts, except that an id
// can be forgotten in one and used again in a later one.
struct Part {
  // Readers see a part as a whole, so only each row's first and last state matter.
  struct RowChanges {
    const Change* first;
    const Change* last;
  };

  const Entry* entry = nullptr;
  uint32_t number = 0;
  std::vector<RowChanges> rows{};
  // Inserts, and deletes that empty a map or set, in their order.
  std::vector<const Change*> fills_and_empties{};
  std::vector<const Family*> loaded{};
  std::vector<const Family*> evicted{};
  std::vector<const Tally*> tallies{};
  std::vector<const Remembered*> forgotten{};
  std::vector<const Remembered*> outcomes{};
  std::vector<const Remembered*> repeated{};
};

std::vector<Part> PartsOf(const Entry& entry);

}  // namespace cellsync
