#include "core/plan/residence.h"

#include "core/model/row_keys.h"

namespace cellsync {
namespace {

using FactKind = FactId::Kind;

template <typename Visit>
void ForEachUniqueValue(const Table& table, const PackedRow& row, Visit visit) {
  for (size_t i = 0; i < table.uniques.size(); ++i) {
    if (const Value value = UniqueValue(table, table.uniques[i], row))
      visit(FactRef(FactKind::kUniqueOwner, table.id, i, *value));
  }
}

template <typename Visit>
void ForEachReference(const Model& model, const Table& table, const PackedRow& row, Visit visit) {
  for (const size_t id : table.foreign_keys) {
    const ForeignKey& key = model.foreign_keys[id];
    if (Value parent = Reference(model, key, row)) visit(key, *std::move(parent));
  }
}

void LoadRow(const Model& model, const Change& row, Facts& facts) {
  const Table& table = model.tables[row.table];
  facts.Put(FactRef::OfRow(table, row.key), row.after);
  ForEachUniqueValue(table, row.after,
                     [&](const FactRef& ref) { facts.Put(ref, TextFact(row.key)); });
  ForEachReference(model, table, row.after, [&](const ForeignKey& key, std::string parent) {
    facts.Link(FactId::Of(FactKind::kReferrers, table.id, key.id, std::move(parent)), row.key,
               true);
  });
}

}  // namespace

std::vector<Family> LoadFamilies(const Model& model, ColdAnswer& answer, Facts& facts) {
  const uint64_t misses = facts.Misses();
  for (const Family& family : answer.families)
    facts.IsResident(model.tables[family.table], family.key);
  for (const FactId& id : answer.answered) {
    if (id.kind != FactKind::kColdReferrers) facts.GetResident(id);
  }
  if (facts.Misses() > misses) return {};

  std::vector<Family> loaded;
  for (Family& family : answer.families) {
    if (family.rows.empty() || facts.IsResident(model.tables[family.table], family.key)) continue;
    for (const Change& row : family.rows) LoadRow(model, row, facts);
    if (!family.HasHead()) facts.Put(FactRef::OfTombstone(family.table, family.key), TextFact(""));
    loaded.push_back(std::move(family));
  }
  for (const FactId& id : answer.answered) facts.KnowNoneCold(id);
  facts.SetBeyondReach(answer.beyond_reach);
  return loaded;
}

void EvictFamilies(const Model& model, const std::vector<Family>& families, Facts& facts) {
  for (const Family& family : families) {
    facts.Put(FactRef::OfTombstone(family.table, family.key), {});
    facts.Chill(FactRef::OfRow(model.tables[family.table], family.key));
    for (const Change& row : family.rows) ChillRow(model, row, facts);
  }
}

void ChillRow(const Model& model, const Change& row, Facts& facts) {
  const Table& table = model.tables[row.table];
  facts.Chill(FactRef::OfRow(table, row.key));
  if (!row.after) return;
  ForEachUniqueValue(table, row.after, [&](const FactRef& ref) { facts.Chill(ref); });
  ForEachReference(model, table, row.after, [&](const ForeignKey& key, const std::string& parent) {
    if (!key.is_ownership) facts.Chill({FactKind::kColdReferrers, table.id, key.id, parent});
  });
}

bool GatherRows(const Model& model, const ColdAnswer& cold, Facts& facts, Entry& entry) {
  const uint64_t misses = facts.Misses();
  for (Change& row : entry.moved_rows) {
    const Table& table = model.tables[row.table];
    row.is_cold = table.family && !facts.IsResident(table, row.key);
    row.after = row.is_cold ? PackedRow() : facts.GetResident(FactRef::OfRow(table, row.key));
  }
  if (facts.Misses() > misses) return true;

  absl::flat_hash_map<FactId, PackedRow> cold_rows;
  for (const FactId& id : cold.answered) cold_rows[id] = {};
  for (const Family& family : cold.families) {
    for (const Change& row : family.rows)
      cold_rows[FactId::Of(FactKind::kRow, row.table, 0, row.key)] = row.after;
  }
  for (Change& row : entry.moved_rows) {
    const Table& table = model.tables[row.table];
    if (!row.is_cold && !row.after && table.HeadsFamily())
      entry.moved_tombstones.push_back({.table = table.id, .key = row.key});
    if (!row.is_cold || table.indexes.empty()) continue;
    const auto found = cold_rows.find(FactId::Of(FactKind::kRow, table.id, 0, row.key));
    if (found == cold_rows.end()) return false;
    row.after = found->second;
  }
  std::erase_if(entry.moved_rows, [](const Change& row) { return !row.after; });
  return true;
}

}  // namespace cellsync
