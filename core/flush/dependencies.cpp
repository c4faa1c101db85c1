#include "core/flush/dependencies.h"

#include "core/model/row_keys.h"

namespace cellsync {

void AddUses(const Model& model, const RowWrite& write, std::vector<Use>& uses) {
  if (!write.structural) return;
  const Table& table = model.tables[write.table];
  const RowView before = write.before;
  const RowView after = write.after;
  if ((!before || !after) && !table.referred_by.empty())
    uses.push_back({.resource = {table.id, 0, write.key}, .changes = true});
  for (const RowView row : {before, after}) {
    if (!row) continue;
    for (size_t i = 0; i < table.uniques.size(); ++i) {
      if (!Touches(before, after, table.uniques[i].inputs)) continue;
      if (Value value = UniqueValue(table, table.uniques[i], row))
        uses.push_back({.resource = {table.id, i + 1, *std::move(value)}, .changes = true});
    }
    // Unchanged references count too: PostgreSQL tests them again in a row that the same
    // transaction has written before.
    for (const size_t id : table.foreign_keys) {
      const ForeignKey& key = model.foreign_keys[id];
      if (Value reference = Reference(model, key, row))
        uses.push_back({.resource = ParentResource(key, *std::move(reference))});
    }
  }
}

size_t GroupEnd(const std::vector<RowWrite>& writes, size_t first) {
  size_t end = first + 1;
  while (end < writes.size() && writes[end].cascaded) ++end;
  return end;
}

}  // namespace cellsync
