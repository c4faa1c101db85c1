#include "connectors/postgres/statements.h"

#include <fmt/format.h>

#include "core/model/prefetch.h"
#include "core/model/row_keys.h"
#include "core/sql/syntax.h"
#include "core/values/array.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

// Enough to make a statement's own cost vanish, and far below PostgreSQL's limit of 1 GB a value.
constexpr size_t kChunkRows = 5000;
constexpr size_t kChunkBytes = size_t{16} << 20U;

std::string AsText(const Column& column) {
  if (column.stored_name.empty()) return "NULL";
  const std::string name = "t." + QuoteIdentifier(column.stored_name);
  const Type& type = column.type;
  if (type.array || type.kind == Kind::kJson) return fmt::format("to_jsonb({})", name);
  if (type.IsMoment() || type.IsFloat()) return fmt::format("to_jsonb({}) #>> '{{}}'", name);
  return type.kind == Kind::kBoolean ? name + "::text" : name;
}

std::string AllAsText(const Table& table) {
  std::vector<std::string> columns;
  columns.reserve(table.columns.size());
  for (const Column& column : table.columns) columns.push_back(AsText(column));
  return fmt::format("{}", fmt::join(columns, ", "));
}

// One array parameter for each column that a statement needs, unnested side by side as `v`.
class Source {
 public:
  explicit Source(const Table& table) : table_(table) {}

  // Returns the expression for the column's value before or after.
  std::string Add(size_t index, PackedRow RowWrite::* side) {
    const Column& column = table_.columns[index];
    fields_.emplace_back(index, side);
    const size_t number = fields_.size();
    // An array of arrays would be flattened, so those are cast one by one.
    arrays_.push_back(
        fmt::format("${}::{}[]", number, column.type.array ? "text" : column.cast_type));
    names_.push_back(fmt::format("c{}", number));
    return fmt::format("v.c{}::{}", number, column.cast_type);
  }

  std::string MatchBefore(const Columns& others) {
    std::vector<std::string> tests;
    for (const size_t index : table_.key)
      tests.push_back(fmt::format("t.{} = {}", Name(index), Add(index, &RowWrite::before)));
    for (const size_t index : others) {
      const Type& type = table_.columns[index].type;
      const std::string value = Add(index, &RowWrite::before);
      // `json` has no equality, and a JSON row cannot tell its null from NULL.
      tests.push_back(
          type.array || type.IsJson()
              ? fmt::format("coalesce(to_jsonb(t.{}), 'null') = coalesce(to_jsonb({}), 'null')",
                            Name(index), value)
              : fmt::format("t.{} IS NOT DISTINCT FROM {}", Name(index), value));
    }
    return fmt::format("{}", fmt::join(tests, " AND "));
  }

  std::string Name(size_t index) const {
    return QuoteIdentifier(table_.columns[index].stored_name);
  }
  std::string Unnest() const {
    return fmt::format("unnest({}) v({})", fmt::join(arrays_, ", "), fmt::join(names_, ", "));
  }

  // The parameters for as many of the first rows as suit one statement, which leave `rows`.
  Sql::Parameters Take(std::span<const RowWrite* const>& rows) const {
    std::vector<ArrayLiteralBuilder> arrays(fields_.size());
    size_t count = 0;
    for (size_t bytes = 0; count < std::min(rows.size(), kChunkRows) && bytes < kChunkBytes;
         ++count) {
      PrefetchAhead(count, rows.size(), [&](size_t i) -> const RowWrite& { return *rows[i]; });
      for (size_t i = 0; i < fields_.size(); ++i) {
        const auto [column, side] = fields_[i];
        const ValueView value = (rows[count]->*side)[column];
        bytes += value ? value->size() : 0;
        if (const Type& type = table_.columns[column].type; value && type.array) {
          arrays[i].Add(SqlText(type, *value));
        } else {
          arrays[i].AddNullable(value);
        }
      }
    }
    rows = rows.subspan(count);
    Sql::Parameters parameters;
    for (ArrayLiteralBuilder& array : arrays) parameters.push_back(std::move(array).Finish());
    return parameters;
  }

 private:
  const Table& table_;
  std::vector<std::pair<size_t, PackedRow RowWrite::*>> fields_;
  std::vector<std::string> arrays_;
  std::vector<std::string> names_;
};

// The columns besides the key that the statement names. Values of dropped ones go with them.
Columns ColumnsOf(const Table& table, const Statement& statement) {
  Columns columns = statement.verb == Statement::Verb::kUpdate ? statement.columns : table.others;
  std::erase_if(columns, [&](size_t column) { return table.columns[column].stored_name.empty(); });
  return columns;
}

std::string Compose(const Table& table, const Statement& statement, Source& source) {
  Columns columns = ColumnsOf(table, statement);
  if (statement.verb == Statement::Verb::kInsert) {
    std::vector<std::string> names;
    std::vector<std::string> values;
    columns.insert(columns.end(), table.key.begin(), table.key.end());
    for (const size_t index : columns) {
      names.push_back(source.Name(index));
      values.push_back(source.Add(index, &RowWrite::after));
    }
    return fmt::format("INSERT INTO {} AS t ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {}",
                       table.sql_name, fmt::join(names, ", "), fmt::join(values, ", "),
                       source.Unnest());
  }
  if (statement.verb == Statement::Verb::kDelete) {
    const std::string match = source.MatchBefore(columns);
    return fmt::format("DELETE FROM {} t USING {} WHERE {}", table.sql_name, source.Unnest(),
                       match);
  }
  std::vector<std::string> assignments;
  for (const size_t index : columns)
    assignments.push_back(
        fmt::format("{} = {}", source.Name(index), source.Add(index, &RowWrite::after)));
  const std::string match = source.MatchBefore(columns);
  return fmt::format("UPDATE {} t SET {} FROM {} WHERE {}", table.sql_name,
                     fmt::join(assignments, ", "), source.Unnest(), match);
}

Status CheckStored(const Table& table, std::span<const RowWrite* const> writes,
                   const std::vector<Row>& stored) {
  TextMap<const Row*> by_key;
  for (const Row& row : stored) by_key.emplace(RowKey(table, row), &row);
  for (const RowWrite* write : writes) {
    const auto found = by_key.find(write->key);
    if (found == by_key.end()) return absl::OutOfRangeError("a trigger changes the row's key");
    for (const size_t index : table.others) {
      const Column& column = table.columns[index];
      const ValueView kept = (*found->second)[index];
      const ValueView wanted = write->after[index];
      // A JSON row cannot tell its null from NULL.
      const bool both_null =
          column.type.IsJson() && kept.value_or("null") == wanted.value_or("null");
      if (column.stored_name.empty() || both_null || SameValue(column.type, kept, wanted)) continue;
      return absl::OutOfRangeError(
          fmt::format("a trigger makes column {} {}, which Redis would not have; publish that "
                      "value, or add the column to `exclude`",
                      Quoted(column.name), kept ? Quoted(*kept) : "NULL"));
    }
  }
  return OkStatus();
}

}  // namespace

bool SameValue(const Type& type, ValueView left, ValueView right) {
  return left == right || (left && right && FieldText(type, *left) == FieldText(type, *right));
}

std::string SelectRows(const Table& table) {
  return fmt::format("SELECT {} FROM {} t", AllAsText(table), table.sql_name);
}

StatusOr<Sample> SampleRows(Sql& sql, const Table& table, int64_t most) {
  for (int64_t limit = 20;; limit *= 10) {
    ASSIGN_OR_RETURN(std::vector<Row> rows, sql.Rows(fmt::format("{} LIMIT {}", SelectRows(table),
                                                                 std::min(limit, most))));
    const bool is_all = std::ssize(rows) < std::min(limit, most);
    if (is_all || limit >= most || TextBytes(rows) > kChunkBytes / 10)
      return Sample{.rows = std::move(rows), .is_all = is_all};
  }
}

size_t TextBytes(const std::vector<Row>& rows) {
  size_t bytes = 0;
  for (const Row& row : rows) {
    for (const Value& value : row) bytes += value ? value->size() : 0;
  }
  return bytes;
}

StatusOr<int64_t> EstimateRows(Sql& sql, const std::string& sql_name) {
  ASSIGN_OR_RETURN(const Value rows, sql.One(R"(
    SELECT sum(pg_relation_size(oid) / CASE WHEN reltuples > 0 AND relpages > 0 THEN 8192.0 * relpages / reltuples ELSE 100 END)::bigint
    FROM pg_class WHERE relkind = 'r' AND (oid = $1::regclass OR oid IN (SELECT relid FROM pg_partition_tree($1::regclass))))",
                                             {sql_name}));
  return IntegerOf(rows);
}

StatusOr<PackedRow> ReadRow(Sql& sql, const Table& table, const Row& like) {
  if (table.sql_name.empty()) return PackedRow();
  std::vector<std::string> tests;
  Sql::Parameters key;
  for (const size_t index : table.key) {
    key.push_back(like[index].value_or(""));
    tests.push_back(fmt::format("t.{} = ${}::{}", QuoteIdentifier(table.columns[index].stored_name),
                                key.size(), table.columns[index].cast_type));
  }
  ASSIGN_OR_RETURN(
      std::vector<Row> rows,
      sql.Rows(fmt::format("{} WHERE {}", SelectRows(table), fmt::join(tests, " AND ")), key));
  return rows.empty() ? PackedRow() : PackedRow(rows[0]);
}

Status RunStatement(Sql& sql, const Table& table, const Statement& statement,
                    std::span<const RowWrite* const> rows) {
  if (table.sql_name.empty() ||
      (statement.verb == Statement::Verb::kUpdate && ColumnsOf(table, statement).empty()))
    return OkStatus();
  Source source(table);
  const bool looks_back = table.has_triggers && statement.verb != Statement::Verb::kDelete;
  const std::string text =
      Compose(table, statement, source) + (looks_back ? " RETURNING " + AllAsText(table) : "");
  while (!rows.empty()) {
    const auto left = rows;
    ASSIGN_OR_RETURN(const SqlResult result, sql.Execute(text, source.Take(rows)));
    const auto sent = left.first(left.size() - rows.size());
    if (result.affected != sent.size())
      return absl::OutOfRangeError(
          "something other than cellsync has changed the row, or a trigger skipped the write");
    if (looks_back) RETURN_IF_ERROR(CheckStored(table, sent, result.rows));
  }
  return OkStatus();
}

}  // namespace cellsync
