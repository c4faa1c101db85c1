#include "connectors/postgres/sequences.h"

#include "core/sql/syntax.h"

namespace cellsync {

namespace {

// Whether an index finds its highest value.
bool LeadsIndex(const Table& table, size_t column) {
  return table.key[0] == column || std::ranges::any_of(table.uniques, [&](const Unique& unique) {
           return !unique.predicate && unique.parts[0].column == column;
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

}  // namespace

StatusOr<std::vector<int64_t>> ReadLastValues(Sql& sql, const Model& model) {
  std::vector<int64_t> values;
  for (const Sequence& sequence : model.sequences) {
    ASSIGN_OR_RETURN(
        const Value last,
        sql.One("SELECT last_value - CASE WHEN is_called THEN 0 ELSE $1::bigint END FROM " +
                    sequence.sql_name,
                {std::to_string(sequence.increment)}));
    values.push_back(IntegerOf(last));
  }
  // Rows that were loaded with their ids leave a sequence behind.
  for (const Table& table : model.tables) {
    for (size_t index = 0; index < table.columns.size(); ++index) {
      const Column& column = table.columns[index];
      if (!column.sequence || !LeadsIndex(table, index)) continue;
      const Sequence& sequence = model.sequences[*column.sequence];
      ASSIGN_OR_RETURN(const auto used, ReadFurthest(sql, table, column, sequence));
      if (used && sequence.IsPast(*used, values[*column.sequence]))
        values[*column.sequence] = *used;
    }
  }
  return values;
}

Status AdvanceSequence(Sql& sql, const Sequence& sequence, int64_t last) {
  if (sequence.sql_name.empty()) return OkStatus();
  return sql.Do(fmt::format("SELECT setval($1, $2) FROM {} WHERE $2 {} last_value",
                            sequence.sql_name, sequence.increment > 0 ? ">=" : "<="),
                {sequence.sql_name, std::to_string(last)});
}

}  // namespace cellsync
