#include "connectors/postgres/sequences.h"

#include "core/sql/syntax.h"
#include "core/values/array.h"

namespace cellsync {

namespace {

// Whether an index finds its highest value.
bool LeadsIndex(const Table& table, size_t column) {
  return (!table.key.empty() && table.key[0] == column) ||
         std::ranges::any_of(table.uniques, [&](const Unique& unique) {
           return !unique.predicate && unique.parts[0].column == column;
         });
}

// No inbox shows the ids that a turn has given to such a table's rows.
bool FillsUncapturedTable(const Model& model, size_t sequence) {
  return std::ranges::any_of(model.tables, [&](const Table& table) {
    return table.is_only_in_postgres &&
           std::ranges::count(table.columns, sequence, &Column::sequence) > 0;
  });
}

StatusOr<std::optional<int64_t>> ReadFurthest(Sql& sql, const Table& table, const Column& column,
                                              const Sequence& sequence) {
  const bool rises = sequence.increment > 0;
  ASSIGN_OR_RETURN(const Value text,
                   sql.One(fmt::format("SELECT {0}({1}) FROM {2} WHERE {1} {3} $1::bigint",
                                       rises ? "max" : "min", QuoteIdentifier(column.name),
                                       table.sql_name, rises ? "<=" : ">="),
                           {std::to_string(column.ceiling)}));
  return ToNumber(text.value_or(""));
}

StatusOr<int64_t> ReadLastValue(Sql& sql, const Model& model, size_t number) {
  const Sequence& sequence = model.sequences[number];
  ASSIGN_OR_RETURN(
      const Value given,
      sql.One("SELECT last_value - CASE WHEN is_called THEN 0 ELSE $1::bigint END FROM " +
                  sequence.sql_name,
              {std::to_string(sequence.increment)}));
  int64_t last = IntegerOf(given);
  if (sequence.is_shared) return last;
  // Rows that were loaded with their ids leave a sequence behind.
  for (const Table& table : model.tables) {
    for (size_t index = 0; index < table.columns.size(); ++index) {
      const Column& column = table.columns[index];
      if (column.sequence != number || !LeadsIndex(table, index)) continue;
      ASSIGN_OR_RETURN(const auto used, ReadFurthest(sql, table, column, sequence));
      if (used && sequence.IsPast(*used, last)) last = *used;
    }
  }
  return last;
}

}  // namespace

StatusOr<std::vector<int64_t>> ReadLastValues(Sql& sql, const Model& model) {
  std::vector<int64_t> values(model.sequences.size());
  for (size_t i = 0; i < values.size(); ++i) {
    ASSIGN_OR_RETURN(values[i], ReadLastValue(sql, model, i));
  }
  return values;
}

StatusOr<std::map<size_t, int64_t>> ReadMovedSequences(Sql& sql, const Model& model,
                                                       const std::vector<int64_t>& known,
                                                       bool sees_restarts) {
  std::map<size_t, int64_t> moved;
  if (model.sequences.empty()) return moved;
  ArrayLiteralBuilder names;
  for (const Sequence& sequence : model.sequences) names.Add(sequence.sql_name);
  // It gives NULL for one that has given out nothing since it was made or restarted.
  ASSIGN_OR_RETURN(const auto given,
                   sql.Rows("SELECT pg_sequence_last_value(unnest($1::regclass[]))",
                            {std::move(names).Finish()}));
  for (size_t i = 0; i < model.sequences.size(); ++i) {
    const Sequence& sequence = model.sequences[i];
    const Value& last = given.at(i)[0];
    const bool is_plain = !known.empty() && !FillsUncapturedTable(model, i);
    if (is_plain && last && !sequence.IsPast(known[i], IntegerOf(last))) {
      if (IntegerOf(last) != known[i]) moved[i] = IntegerOf(last);
      continue;
    }
    if (is_plain && !last && !sees_restarts && sequence.IsPast(sequence.start, known[i])) continue;
    ASSIGN_OR_RETURN(const int64_t value, ReadLastValue(sql, model, i));
    if (known.empty() || value != known[i]) moved[i] = value;
  }
  return moved;
}

// Others draw on a shared sequence at any time, so it is set only where a restore has left it
// behind.
Status AdvanceSequence(Sql& sql, const Sequence& sequence, int64_t last) {
  if (sequence.sql_name.empty()) return OkStatus();
  return sql.Do(fmt::format("SELECT setval($1, $2) FROM {} WHERE $2 {} last_value OR ($2 = "
                            "last_value AND NOT is_called)",
                            sequence.sql_name, sequence.increment > 0 ? ">" : "<"),
                {sequence.sql_name, std::to_string(last)});
}

}  // namespace cellsync
