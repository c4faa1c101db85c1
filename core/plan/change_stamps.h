// When each family last changed, as an offset in the journal. Families share their stamps, so it
// can only seem later than it was, and takes the same memory however many change.
#pragma once

#include <vector>

#include "core/journal/entry.h"
#include "core/model/row_keys.h"

namespace cellsync {

class ChangeStamps {
 public:
  ChangeStamps(const Model& model, size_t stamps) : model_(model), offsets_(stamps) {}

  void Note(const Entry& entry, int64_t offset) {
    for (const Change& change : entry.changes) {
      const Table& table = model_.tables[change.table];
      if (table.family) offsets_[PlaceOf(*table.family, FamilyKey(table, change.key))] = offset;
    }
    for (const Family& family : entry.loaded) offsets_[PlaceOf(family.table, family.key)] = offset;
  }

  bool HasChangedAfter(size_t table, std::string_view key, int64_t offset) const {
    return offsets_[PlaceOf(table, key)] > offset;
  }

 private:
  size_t PlaceOf(size_t table, std::string_view key) const {
    return (std::hash<std::string_view>()(key) + table) % offsets_.size();
  }

  const Model& model_;
  std::vector<int64_t> offsets_;
};

}  // namespace cellsync
