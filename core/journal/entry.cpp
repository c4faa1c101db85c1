#include "core/journal/entry.h"

#include <zlib.h>

#include <algorithm>
#include <utility>

#include "core/model/row_keys.h"

namespace cellsync {

namespace {

// Part of the stored format.
int64_t ChecksumOf(const EventRecord& record) {
  constexpr size_t kMostBytes = 65'536;
  const std::string_view bytes =
      record.payload ? std::string_view(*record.payload).substr(0, kMostBytes) : "";
  return 1 + static_cast<int64_t>(
                 crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

}  // namespace

void Cursor::SetLast(const EventRecord& record) {
  last = record.offset;
  last_published_ms = record.published_ms;
  last_checksum = ChecksumOf(record);
}

bool Cursor::IsLast(const EventRecord& record) const {
  return !record.marks_end && record.offset == last && record.published_ms == last_published_ms &&
         (last_checksum == 0 || ChecksumOf(record) == last_checksum);
}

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

bool IsStructural(const Model& model, const Change& change) {
  const Table& table = model.tables[change.table];
  const RowView before = change.before;
  const RowView after = change.after;
  if (!before || !after || change.cascaded) return true;
  const auto changes_value = [&](const Unique& unique) {
    if (!Touches(before, after, unique.inputs)) return false;
    return !unique.predicate ||
           UniqueValue(table, unique, before) != UniqueValue(table, unique, after);
  };
  return std::ranges::any_of(table.uniques, changes_value) ||
         std::ranges::any_of(table.foreign_keys, [&](size_t key) {
           return Touches(before, after, model.foreign_keys[key].columns);
         });
}

void SetChanges(const Model& model, std::span<Change> changes, Entry& entry) {
  absl::flat_hash_map<std::pair<size_t, absl::string_view>, size_t> latest;
  latest.reserve(changes.size());
  // The keys above point into it, so it must not grow.
  entry.changes.reserve(changes.size());
  for (Change& change : changes) {
    const auto found = latest.find({change.table, change.key});
    if (found == latest.end()) {
      const Change& first = entry.changes.emplace_back(std::move(change));
      latest.try_emplace({first.table, first.key}, entry.changes.size() - 1);
    } else if (Change& last = entry.changes[found->second];
               last.cascaded || IsStructural(model, change)) {
      change.previous = std::exchange(found->second, entry.changes.size());
      entry.changes.push_back(std::move(change));
    } else {
      last.after = std::move(change.after);
      ++entry.merged;
    }
  }
}

}  // namespace cellsync
