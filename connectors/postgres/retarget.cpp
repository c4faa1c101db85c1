#include "connectors/postgres/retarget.h"

#include <algorithm>

namespace cellsync {
namespace {

enum Field : uint8_t { kNumber, kName, kType, kOlderRowsValue };

// The guard goes with a table through a rename. A restored dump has the names, with other numbers.
StatusOr<std::vector<Row>> FindTable(Sql& sql, const Table& table) {
  return sql.Rows(R"(
    SELECT c.oid, format('%I.%I', nspname, relname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
    LATERAL (SELECT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'cellsync_guard')) g(guarded)
    WHERE c.oid = to_regclass($1) OR (c.oid = $2 AND guarded)
    ORDER BY guarded DESC, c.oid = to_regclass($1) DESC NULLS LAST LIMIT 1)",
                  {table.sql_name, std::to_string(table.oid)});
}

Status RetargetTable(Sql& sql, Table& table) {
  ASSIGN_OR_RETURN(const auto found, FindTable(sql, table));
  table.sql_name = found.empty() ? "" : found[0][1].value_or("");
  if (found.empty()) return OkStatus();

  ASSIGN_OR_RETURN(const auto live, sql.Rows(R"(
    SELECT attnum, attname, format_type(CASE typtype WHEN 'd' THEN typbasetype ELSE atttypid END, -1),
      CASE WHEN atthasmissing AND NOT atthasdef THEN format('(%L::%s[])[1]', attmissingval, format_type(atttypid, -1)) END
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped)",
                                             {found[0][0].value_or("")}));
  // A restored dump can get the same oid, but only it closes the gaps between the columns' numbers.
  const bool same_table =
      IntegerOf(found[0][0]) == table.oid && std::ranges::none_of(live, [&](const Row& column) {
        const auto known = table.FindColumn(column[kName].value_or(""));
        return known && IntegerOf(column[kNumber]) < table.columns[*known].number;
      });
  const bool has_strangers = std::ranges::any_of(live, [&](const Row& column) {
    return !table.FindColumn(column[kName].value_or("")) &&
           std::ranges::count(table.excluded, column[kName]) == 0;
  });
  for (size_t index = 0; index < table.columns.size(); ++index) {
    Column& column = table.columns[index];
    const auto now = std::ranges::find_if(live, [&](const Row& other) {
      return same_table ? IntegerOf(other[kNumber]) == column.number : other[kName] == column.name;
    });
    if (now != live.end()) {
      column.stored_name = (*now)[kName].value_or("");
      column.cast_type = (*now)[kType].value_or("");
    } else if (!table.IsKey(index) && (same_table || !has_strangers)) {
      column.stored_name.clear();
    }
    // Otherwise it may have been renamed. If an entry needs it, the flush stops and names it.
  }
  // Migration tools add a column with a default, and drop that at once. An insert that was decided
  // before that is an older row too.
  for (const Row& column : live) {
    const std::string name = column[kName].value_or("");
    if (column[kOlderRowsValue] &&
        std::ranges::count(table.columns, name, &Column::stored_name) == 0 &&
        std::ranges::count(table.excluded, name) == 0)
      table.later_columns[name] = *column[kOlderRowsValue];
  }
  return OkStatus();
}

}  // namespace

Status Retarget(Sql& sql, Model& model) {
  for (Table& table : model.tables) RETURN_IF_ERROR(RetargetTable(sql, table));
  for (Sequence& sequence : model.sequences) {
    ASSIGN_OR_RETURN(const Value found, sql.One("SELECT to_regclass($1)", {sequence.sql_name}));
    if (!found) sequence.sql_name.clear();
  }
  return OkStatus();
}

}  // namespace cellsync
