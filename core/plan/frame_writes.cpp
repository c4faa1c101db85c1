// INSERT, UPDATE and DELETE. Each works out its values first, as PostgreSQL does from a snapshot,
// and then writes one row at a time, as an op does.
#include "core/model/row_keys.h"
#include "core/plan/frame.h"
#include "core/plan/row_rules.h"
#include "core/turns/hazards.h"

namespace cellsync::routine {
namespace {

constexpr size_t kWorkOfWrite = 24;

bool Has(const Columns& columns, size_t column) { return std::ranges::count(columns, column) > 0; }

// Whether the order of several such updates can decide if they succeed.
bool ChangesUniqueValue(const Table& table, const PackedRow& before, const PackedRow& after) {
  return after && std::ranges::any_of(table.uniques, [&](const Unique& unique) {
           return Touches(before, after, unique.inputs);
         });
}

}  // namespace

StatusOr<Frame::Written> Frame::Execute(const Statement& statement, size_t most) {
  if (const auto* query = std::get_if<Query>(&statement)) {
    ASSIGN_OR_RETURN(Rows rows, Select(*query, most));
    return Written{.count = rows.size(), .returned = std::move(rows)};
  }
  if (reach_ != Reach::kWrites) return Unsure("it would write inside another statement");
  const auto& write = std::get<Write>(statement);
  Written written;
  RETURN_IF_ERROR(
      std::visit([&](const auto& action) { return Apply(write, action, written); }, write.action));
  return written;
}

Status Frame::Change(const Table& table, const Assignments* assignments, PackedRow before,
                     PackedRow after) {
  const auto is_assigned = [&](size_t column) {
    return assignments != nullptr &&
           (Has(assignments->columns, column) || Has(assignments->defaulted, column));
  };
  for (size_t column = 0; after && column < table.columns.size(); ++column) {
    if (table.columns[column].sequence && (!before || is_assigned(column)))
      bench_.ledger.RaisePast(table.columns[column], after[column]);
  }
  std::string key = RowKey(table, after ? after : before);
  RETURN_IF_ERROR(bench_.Spend(kWorkOfWrite));
  return bench_.Fail(bench_.transaction.Write(table, is_assigned, std::move(key), std::move(before),
                                              std::move(after)));
}

// Before the write, so that a subquery sees what it would in PostgreSQL.
Status Frame::NoteWritten(const Write& write, const PackedRow& row, Written& written) {
  ++written.count;
  if (write.returning.empty()) return OkStatus();
  RETURN_IF_ERROR(Load(*write.table, write.first_slot, row));
  ASSIGN_OR_RETURN(written.returned.emplace_back(), EvaluateAll(write.returning));
  return OkStatus();
}

StatusOr<PackedRow> Frame::Updated(const Table& table, const Assignments& assignments,
                                   const PackedRow& before) {
  ASSIGN_OR_RETURN(const Row values, EvaluateAll(assignments.values));
  Row defaults(assignments.defaulted.size());
  ValueViews views = before.Views();
  for (size_t i = 0; i < values.size(); ++i) views[assignments.columns[i]] = values[i];
  for (size_t i = 0; i < defaults.size(); ++i) {
    RETURN_IF_ERROR(
        bench_.Fail(bench_.defaults.Fill(table, assignments.defaulted[i], defaults[i])));
    views[assignments.defaulted[i]] = defaults[i];
  }
  PackedRow after(views, before);
  RETURN_IF_ERROR(bench_.Fail(Generate(table, after)));
  if (Touches(before, after, table.key)) return Unsure("it changes a key");
  return after;
}

Status Frame::Apply(const Write& write, const Alteration& alteration, Written& written) {
  const Table& table = *write.table;
  const Assignments* assignments = alteration.assignments ? &*alteration.assignments : nullptr;
  absl::InlinedVector<std::pair<PackedRow, PackedRow>, 1> changes;
  RETURN_IF_ERROR(ForEachMatch(alteration.matches, [&]() -> StatusOr<bool> {
    ASSIGN_OR_RETURN(PackedRow after,
                     assignments != nullptr ? Updated(table, *assignments, target_) : PackedRow());
    RETURN_IF_ERROR(NoteWritten(write, after ? after : target_, written));
    if (alteration.matches.sources.size() > 1)
      RETURN_IF_ERROR(Load(table, write.first_slot, target_));
    changes.emplace_back(target_, std::move(after));
    return true;
  }));
  if (changes.empty()) return OkStatus();
  if (changes.size() == 1)
    return Change(table, assignments, std::move(changes[0].first), std::move(changes[0].second));

  // PostgreSQL takes the rows in an order of its own, and acts on foreign keys only after the last.
  TextSet keys;
  for (auto& [before, after] : changes) {
    const std::string key = RowKey(table, before);
    const bool is_untouched =
        keys.insert(key).second && bench_.facts.Get(FactRef::OfRow(table, key)) == before;
    if (!is_untouched || ChangesUniqueValue(table, before, after))
      return Unsure("the order of the rows may matter");
    const Status changed = Change(table, assignments, std::move(before), std::move(after));
    if (bench_.fault && bench_.fault->code != Code::kHandOver) bench_.fault.reset();
    if (!bench_.IsGuessing()) RETURN_IF_ERROR(changed);
  }
  return OkStatus();
}

// PostgreSQL tests the proposed row, and fires its triggers, before it looks for a conflict.
StatusOr<PackedRow> Frame::ConflictingRow(const Table& table, const Conflict& conflict,
                                          const PackedRow& row) {
  RETURN_IF_ERROR(
      bench_.Fail(TestChange(table, {}, row, [](size_t) { return false; }, bench_.circumstances)));
  RETURN_IF_ERROR(bench_.Fail(TestRow(table, {}, row, bench_.circumstances)));
  for (const std::optional<size_t>& unique : conflict.arbiters) {
    const Value text =
        unique ? UniqueValue(table, table.uniques[*unique], row) : RowKey(table, row);
    if (!text) continue;
    auto found = bench_.transaction.Find(table, {.unique = unique, .text = *text});
    if (!found.empty()) return std::move(found[0].row);
  }
  return PackedRow();
}

// `keys` are those of the rows that the statement has written so far.
Status Frame::InsertRow(const Write& write, const Insert& insert, const Columns& given, Row values,
                        std::set<std::string>& keys, Written& written) {
  const Table& table = *write.table;
  Row all(table.columns.size());
  for (size_t i = 0; i < given.size(); ++i) {
    if (values[i]) RETURN_IF_ERROR(bench_.Fail(TestGiven(table, given[i])));
    all[given[i]] = std::move(values[i]);
  }
  for (size_t column = 0; column < all.size(); ++column) {
    if (!Has(given, column))
      RETURN_IF_ERROR(bench_.Fail(bench_.defaults.Fill(table, column, all[column])));
  }
  PackedRow row(all);
  RETURN_IF_ERROR(bench_.Fail(Generate(table, row)));
  PackedRow before;
  const Assignments* assignments = nullptr;
  if (const std::optional<Conflict>& conflict = insert.conflict) {
    ASSIGN_OR_RETURN(before, ConflictingRow(table, *conflict, row));
    if (before && !conflict->update) return OkStatus();
    if (before && conflict->update) {
      if (keys.contains(RowKey(table, before))) return Unsure("it changes one row twice");
      RETURN_IF_ERROR(Load(table, write.first_slot, before));
      RETURN_IF_ERROR(Load(table, conflict->excluded_slot, row));
      ASSIGN_OR_RETURN(const bool holds, conflict->condition ? Holds(*conflict->condition) : true);
      if (!holds) return OkStatus();
      assignments = &*conflict->update;
      ASSIGN_OR_RETURN(row, Updated(table, *assignments, before));
    }
    keys.insert(RowKey(table, row));
  }
  RETURN_IF_ERROR(NoteWritten(write, row, written));
  return Change(table, assignments, std::move(before), std::move(row));
}

Status Frame::Apply(const Write& write, const Insert& insert, Written& written) {
  absl::InlinedVector<std::pair<const Columns*, Row>, 1> rows;
  for (const Insert::Feed& feed : insert.feeds) {
    ASSIGN_OR_RETURN(Rows fed, Select(feed.query));
    for (Row& row : fed) rows.emplace_back(&feed.columns, std::move(row));
  }
  if (rows.size() > 1 && write.reads_between_rows)
    return Unsure("a subquery would see the earlier rows");
  std::set<std::string> keys;
  for (auto& [given, values] : rows) {
    const Status inserted = InsertRow(write, insert, *given, std::move(values), keys, written);
    // PostgreSQL tests references only after the last row.
    if (rows.size() > 1 && bench_.fault && bench_.fault->code != Code::kHandOver)
      bench_.fault.reset();
    if (!bench_.IsGuessing() || IsTooLarge(inserted)) RETURN_IF_ERROR(inserted);
    bench_.fault.reset();
  }
  return OkStatus();
}

}  // namespace cellsync::routine
