#include "core/plan/stand_in.h"

#include "core/model/row_keys.h"

namespace cellsync {

bool NeedsPostgres(const Model& model, const Placement& placement, const std::set<size_t>& out,
                   const FactId& id) {
  if (id.kind == FactId::Kind::kId || id.kind == FactId::Kind::kOutcome) return false;
  const Table& table = model.tables[id.table];
  const bool is_any_home_out = !table.on_common && !out.empty();
  const auto is_home_out = [&] { return out.contains(placement.ServerOf(table, id.key)); };
  switch (id.kind) {
    case FactId::Kind::kRow:
    case FactId::Kind::kTombstone: return table.has_unbuilt_values || is_home_out();
    case FactId::Kind::kUniqueOwner: return table.uniques[id.part].is_unbuilt;
    case FactId::Kind::kMembers: return table.indexes[id.part].is_unbuilt || is_any_home_out;
    case FactId::Kind::kReferrers: {
      const ForeignKey& key = model.foreign_keys[id.part];
      return key.is_unbuilt || (key.is_collection ? is_home_out() : is_any_home_out);
    }
    default: return false;
  }
}

bool Answers(const Model& model, const FactId& id, RowView row) {
  const Table& table = model.tables[id.table];
  if (id.kind == FactId::Kind::kUniqueOwner)
    return UniqueValue(table, table.uniques[id.part], row) == id.key;
  if (id.kind == FactId::Kind::kReferrers)
    return Reference(model, model.foreign_keys[id.part], row) == id.key;
  return std::ranges::count(IndexGroups(table, table.indexes[id.part], row), id.key) > 0;
}

void Teach(const Model& model, const Read& read, StoredFact stored, Facts& facts) {
  if (read.id.ListsRows()) {
    if (read.limit == 0) return facts.LearnCount(read, stored.keys.size());
    return facts.LearnReferrers(read, std::move(stored.keys), stored.is_complete);
  }
  if (read.id.kind == FactId::Kind::kUniqueOwner)
    return facts.Learn(read, stored.keys.empty() ? PackedRow() : TextFact(stored.keys[0]));
  if (read.id.kind == FactId::Kind::kTombstone)
    return facts.Learn(read, stored.has_tombstone ? TextFact("") : PackedRow());
  if (!stored.row && model.tables[read.id.table].HeadsFamily())
    facts.LearnTombstone(read.id, stored.has_tombstone);
  const size_t bytes = stored.row.Bytes();
  facts.Learn(read, std::move(stored.row), bytes);
}

}  // namespace cellsync
