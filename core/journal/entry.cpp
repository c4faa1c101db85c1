#include "core/journal/entry.h"

#include <utility>

namespace cellsync {

void LinkChanges(std::vector<Change>& changes) {
  absl::flat_hash_map<std::pair<size_t, absl::string_view>, size_t> latest;
  latest.reserve(changes.size());
  for (size_t i = 0; i < changes.size(); ++i) {
    const auto [slot, first] = latest.try_emplace({changes[i].table, changes[i].key}, i);
    if (!first) changes[i].previous = std::exchange(slot->second, i);
  }
}

size_t BytesOf(const RowPtr& row) {
  if (!row) return 0;
  constexpr size_t kAllocation = 16;
  size_t bytes = sizeof(Row) + (3 * kAllocation) + (row->size() * sizeof(Value));
  for (const Value& value : *row) {
    if (value && value->size() >= kAllocation) bytes += value->size() + kAllocation;
  }
  return bytes;
}

}  // namespace cellsync
