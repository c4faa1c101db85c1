#include "core/plan/absorb.h"

#include "core/model/row_keys.h"
#include "core/plan/residence.h"

namespace cellsync {
namespace {

// Visits each unique value that `row`, one side of the change, gives up or takes.
template <typename Visit>
void ForEachChangingValue(const Table& table, const Change& change, const PackedRow& row,
                          Visit visit) {
  for (size_t i = 0; row && i < table.uniques.size(); ++i) {
    if (!Touches(change.before, change.after, table.uniques[i].inputs)) continue;
    if (auto value = UniqueValue(table, table.uniques[i], row))
      visit(FactId::Of(FactId::Kind::kUniqueOwner, table.id, i, *std::move(value)));
  }
}

// As with an event's inserts, the sequence must get past every id that a row has.
void RaiseSequences(const Table& table, const Change& change, Ledger& ledger) {
  for (size_t column = 0; change.after && column < table.columns.size(); ++column)
    ledger.RaisePast(table.columns[column], change.after[column]);
}

}  // namespace

Absorbed AbsorbPage(const Model& model, const Turn& turn, const InboxPage& page, Facts& facts,
                    Ledger& ledger) {
  Absorbed absorbed{.turn = turn.id,
                    .digest = turn.digest,
                    .wrote_elsewhere = turn.wrote_elsewhere,
                    .through = page.through,
                    .is_last = page.is_last};
  const bool follows_another = turn.absorbed_through != kBeforeAllPlaces;
  // A turn brings no row into Redis, since one statement can change millions.
  std::vector<Change> changes = page.changes;
  for (Change& change : changes) {
    const Table& table = model.tables[change.table];
    change.is_cold = table.family && !facts.IsResident(table, change.key);
  }
  for (const Change& change : changes) {
    const Table& table = model.tables[change.table];
    ForEachChangingValue(table, change, change.before, [&](const FactId& id) {
      const PackedRow owner = follows_another ? facts.GetResident(id) : PackedRow();
      if (owner && owner[0] != change.key) {
        absorbed.kept_values.push_back({.table = id.table,
                                        .unique = id.part,
                                        .value = id.key,
                                        .owner = std::string(owner[0].value_or(""))});
      } else if (table.family) {
        // An earlier page may have given it to a cold row.
        facts.Chill(id);
      } else {
        facts.Put(id, {});
      }
    });
  }
  for (const auto& [sequence, last] : page.sequences) ledger.Set(sequence, last);
  for (const Change& change : changes) {
    const Table& table = model.tables[change.table];
    ForEachChangingValue(table, change, change.after,
                         [&](const FactId& id) { facts.Put(id, TextFact(change.key)); });
    ledger.Record(change);
    RaiseSequences(table, change, ledger);
  }
  ledger.NoteEmptiedCollections(0);
  for (const Change& change : changes) {
    if (!change.is_cold) continue;
    const Table& table = model.tables[change.table];
    ChillRow(model, change, facts);
    facts.Chill(
        FactRef::OfRow(model.tables[table.family.value_or(0)], FamilyKey(table, change.key)));
  }
  return absorbed;
}

}  // namespace cellsync
