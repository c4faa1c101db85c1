// Cached and dirty rows lie scattered over far more memory than the processor's caches hold, and
// waiting for them one by one would be most of the daemon's time.
#pragma once

#include <algorithm>
#include <cstddef>

#include "core/model/model.h"

namespace cellsync {

// g++ takes a function that only prefetches for one that does nothing, and drops calls to it.
inline void Prefetch(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

// A row takes two steps: its header, which says where its values are, and then those.
inline void PrefetchHeader(const RowPtr& row) { Prefetch(row.get()); }

inline void PrefetchValues(const RowPtr& row) {
  constexpr size_t kMostValues = 8;
  if (!row || row->empty()) return;
  const size_t count = std::min(row->size(), kMostValues);
  for (size_t i = 0; i < count; ++i) Prefetch(&(*row)[i]);
  Prefetch(row->data() + count);
}

// For a loop that is at `index` of `count` items, each with the rows `before` and `after`.
template <typename ItemAt>
void PrefetchAhead(size_t index, size_t count, ItemAt item_at) {
  constexpr size_t kStep = 6;
  if (index + (3 * kStep) >= count) return;
  Prefetch(&item_at(index + (3 * kStep)).before);
  const auto& far = item_at(index + (2 * kStep));
  PrefetchHeader(far.before);
  PrefetchHeader(far.after);
  const auto& near = item_at(index + kStep);
  PrefetchValues(near.before);
  PrefetchValues(near.after);
}

template <typename Item>
void PrefetchAhead(size_t index, const std::vector<Item>& items) {
  PrefetchAhead(index, items.size(), [&](size_t i) -> const Item& { return items[i]; });
}

}  // namespace cellsync
