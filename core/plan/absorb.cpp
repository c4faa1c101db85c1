#include "core/plan/absorb.h"

#include "core/model/row_keys.h"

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
  for (const Change& change : page.changes) {
    ForEachChangingValue(model.tables[change.table], change, change.before, [&](const FactId& id) {
      const Value owner = follows_another ? facts.GetText(id) : std::nullopt;
      if (owner && owner != change.key) {
        absorbed.kept_values.push_back(
            {.table = id.table, .unique = id.part, .value = id.key, .owner = *owner});
      } else {
        facts.Put(id, {});
      }
    });
  }
  for (const auto& [sequence, last] : page.sequences) ledger.Set(sequence, last);
  for (const Change& change : page.changes) {
    const Table& table = model.tables[change.table];
    ForEachChangingValue(table, change, change.after,
                         [&](const FactId& id) { facts.Put(id, TextFact(change.key)); });
    ledger.Record(change);
    RaiseSequences(table, change, ledger);
  }
  ledger.NoteEmptiedCollections(0);
  return absorbed;
}

}  // namespace cellsync
