#include "core/journal/entry.h"

#include <algorithm>
#include <utility>

namespace cellsync {

std::map<Partition, int64_t> OffsetsBehind(const Cursors& from, const Cursors& to) {
  std::map<Partition, int64_t> behind;
  for (const auto& [partition, end] : to) {
    const auto start = from.find(partition);
    behind[partition] =
        std::max<int64_t>(end.next - (start == from.end() ? 0 : start->second.next), 0);
  }
  return behind;
}

int64_t OffsetsBetween(const Cursors& from, const Cursors& to) {
  int64_t count = 0;
  for (const auto& [partition, behind] : OffsetsBehind(from, to)) count += behind;
  return count;
}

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
