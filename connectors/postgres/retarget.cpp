#include "connectors/postgres/retarget.h"

#include <algorithm>

#include "core/model/fingerprint.h"

namespace cellsync {
namespace {

enum ColumnField : uint8_t { kColumnNumber, kColumnName, kType, kRoundingType, kOlderRowsValue };

// The guard goes with a table through a rename. A restored dump has the names, with other numbers.
StatusOr<std::vector<Row>> FindTable(Sql& sql, const Table& table) {
  return sql.Rows(R"(
    SELECT c.oid, format('%I.%I', nspname, relname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
    LATERAL (SELECT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'cellsync_guard')) g(guarded)
    WHERE c.oid = to_regclass($1) OR (c.oid = $2 AND guarded)
    ORDER BY guarded DESC, c.oid = to_regclass($1) DESC NULLS LAST LIMIT 1)",
                  {table.sql_name, std::to_string(table.oid)});
}

// A cast to a text type's length would cut a value that has to be refused.
// What older rows have in a column that came with a default is noted on the partitions.
constexpr const char* kLiveColumns = R"(
  SELECT attnum, attname, format_type(base, -1),
    CASE WHEN typcategory IN ('N', 'D', 'T') THEN format_type(base, modifier) END,
    (SELECT format('%L::%s', array_to_string(m.attmissingval, ''), format_type(m.atttypid, m.atttypmod)) FROM pg_attribute m
     WHERE m.attrelid = ANY (a.attrelid || ARRAY(SELECT relid::oid FROM pg_partition_tree(a.attrelid)))
       AND m.attname = a.attname AND m.atthasmissing LIMIT 1)
  FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid,
  LATERAL (SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE atttypid END, CASE typtype WHEN 'd' THEN typtypmod ELSE atttypmod END) b(base, modifier)
  WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped)";

bool IsRestored(const Table& table, const std::vector<Row>& live) {
  ColumnNumbers before;
  ColumnNumbers now;
  for (const Column& column : table.columns) before[column.name] = column.number;
  for (const Row& column : live)
    now[column[kColumnName].value_or("")] = static_cast<int>(IntegerOf(column[kColumnNumber]));
  return HasClosedGaps(before, now);
}

// A value goes the way that ALTER TYPE has taken the table's, so that it still equals them.
Status FollowType(Sql& sql, const Row& now, Column& column) {
  const std::string type = now[kType].value_or("");
  Value is_castable = "t";
  if (type != column.cast_type) {
    ASSIGN_OR_RETURN(
        is_castable,
        sql.One("SELECT count(*) > 0 FROM pg_cast WHERE castsource = to_regtype($1) AND "
                "casttarget = to_regtype($2) AND castcontext <> 'e'",
                {column.cast_type, type}));
  }
  if (is_castable == "t") column.former_cast_type = column.cast_type;
  column.cast_type = now[kRoundingType].value_or(type);
  return OkStatus();
}

// Migration tools add a column with a default, and drop that at once. An insert that was decided
// before that is an older row too.
void NoteLaterColumns(const std::vector<Row>& live, Table& table) {
  for (const Row& column : live) {
    const std::string name = column[kColumnName].value_or("");
    const bool is_known = std::ranges::count(table.columns, name, &Column::stored_name) > 0 ||
                          std::ranges::count(table.excluded, name) > 0;
    if (column[kOlderRowsValue] && !is_known) table.later_columns[name] = *column[kOlderRowsValue];
  }
}

Status RetargetTable(Sql& sql, Table& table) {
  ASSIGN_OR_RETURN(const auto found, FindTable(sql, table));
  table.sql_name = found.empty() ? "" : found[0][1].value_or("");
  if (found.empty()) return OkStatus();

  ASSIGN_OR_RETURN(const auto live, sql.Rows(kLiveColumns, {found[0][0].value_or("")}));
  const bool same_table = IntegerOf(found[0][0]) == table.oid && !IsRestored(table, live);
  const bool has_strangers = std::ranges::any_of(live, [&](const Row& column) {
    return !table.FindColumn(column[kColumnName].value_or("")) &&
           std::ranges::count(table.excluded, column[kColumnName]) == 0;
  });
  for (Column& column : table.columns) {
    const auto now = std::ranges::find_if(live, [&](const Row& other) {
      return same_table ? IntegerOf(other[kColumnNumber]) == column.number
                        : other[kColumnName] == column.name;
    });
    if (now != live.end()) {
      column.stored_name = (*now)[kColumnName].value_or("");
      RETURN_IF_ERROR(FollowType(sql, *now, column));
    } else if (same_table || !has_strangers) {
      column.stored_name.clear();
    }
    // Otherwise it may have been renamed. If an entry needs it, the flush stops and names it.
  }
  NoteLaterColumns(live, table);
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
