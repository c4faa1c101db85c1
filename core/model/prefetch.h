// Cached and dirty rows lie scattered over far more memory than the processor's caches hold, and
// waiting for them one by one would be most of the daemon's time.
#pragma once

#include <cstddef>
#include <vector>

#include "core/values/row.h"

namespace cellsync {

// g++ takes a function that only prefetches for one that does nothing, and drops calls to it.
inline void PrefetchLine(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

// As far as a small row or a change reaches.
inline void Prefetch(const void* address) {
  constexpr size_t kReach = 48;
  if (address == nullptr) return;
  PrefetchLine(address);
  PrefetchLine(static_cast<const char*>(address) + kReach);
}

// For a loop that is at `index` of `count` items, each with the rows `before` and `after`.
template <typename ItemAt>
void PrefetchAhead(size_t index, size_t count, ItemAt item_at) {
  constexpr size_t kStep = 8;
  if (index + (2 * kStep) >= count) return;
  Prefetch(&item_at(index + (2 * kStep)));
  const auto& near = item_at(index + kStep);
  Prefetch(near.before.Address());
  Prefetch(near.after.Address());
}

template <typename Item>
void PrefetchAhead(size_t index, const std::vector<Item>& items) {
  PrefetchAhead(index, items.size(), [&](size_t i) -> const Item& { return items[i]; });
}

// Destroying the items would wait for each of their rows in turn.
template <typename Item>
void ReleaseRows(std::vector<Item>& items) {
  for (size_t i = 0; i < items.size(); ++i) {
    PrefetchAhead(i, items);
    items[i].before = {};
    items[i].after = {};
  }
}

}  // namespace cellsync
