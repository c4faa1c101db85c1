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

Position Step::After(uint32_t parts) const {
  if (parts == Parts()) return to;
  Position partway = from;
  partway.parts = parts;
  partway.entered = parts > 0 ? to.entry : 0;
  return partway;
}

}  // namespace cellsync
