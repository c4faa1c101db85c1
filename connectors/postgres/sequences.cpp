#include "connectors/postgres/sequences.h"

#include "core/sql/syntax.h"

namespace cellsync {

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
    const Column& first = table.columns[table.key[0]];
    if (!first.sequence) continue;
    const Sequence& sequence = model.sequences[*first.sequence];
    ASSIGN_OR_RETURN(
        const Value text,
        sql.One(fmt::format("SELECT {}({}) FROM {}", sequence.increment > 0 ? "max" : "min",
                            QuoteIdentifier(first.name), table.sql_name)));
    auto used = ToNumber(text.value_or(""));
    if (!used || !sequence.IsPast(*used, values[*first.sequence])) continue;
    values[*first.sequence] = sequence.IsPast(*used, sequence.last) ? sequence.last : *used;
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
