#include "connectors/postgres/statements.h"

#include <fmt/format.h>

#include "core/journal/omitted.h"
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

// PostgreSQL's limit on the columns of one FROM item.
constexpr size_t kMostUnnested = 1600;
// A subscript walks its array from the start.
constexpr size_t kSubscriptedRows = 50;

// As ArrayOf spells it, which tells JSON's null from NULL.
constexpr std::string_view kJsonArrayAsText =
    R"(CASE WHEN {0} IS NOT NULL THEN '[' || array_to_string(ARRAY(
  SELECT CASE WHEN to_jsonb(e) = 'null' THEN 'null ' ELSE to_jsonb(e)::text END FROM unnest({0}) e), ', ', 'null') || ']' END)";

bool HasLostKey(const Table& table) {
  return std::ranges::any_of(
      table.key, [&](size_t column) { return table.columns[column].stored_name.empty(); });
}

std::string AsText(const Column& column) {
  if (column.stored_name.empty()) return "NULL";
  return TextOf(column.type, "t." + QuoteIdentifier(column.stored_name));
}

std::string SomeAsText(const Table& table, bool only_key) {
  std::vector<std::string> columns;
  columns.reserve(table.columns.size());
  for (size_t column = 0; column < table.columns.size(); ++column)
    columns.push_back(only_key && !table.IsKey(column) ? "NULL" : AsText(table.columns[column]));
  return fmt::format("{}", fmt::join(columns, ", "));
}

// A flush runs in the time zone of an ordinary session, and reads timestamps in that.
Status MoveToUtc(const Table& table, Row& row) {
  for (size_t column = 0; column < row.size(); ++column) {
    const Type type = table.columns[column].type.Unlimited();
    if (type.kind != Kind::kTimestamptz || !row[column]) continue;
    ASSIGN_OR_RETURN(row[column], ParseText(type, SqlText(type, *row[column])));
  }
  return OkStatus();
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
    const bool comes_as_text = column.type.array || column.type.IsOpaque();
    const std::string& type =
        column.former_cast_type.empty() ? column.cast_type : column.former_cast_type;
    std::string array = fmt::format("${}::{}[]", number, comes_as_text ? "text" : type);
    if (number > kMostUnnested) return FromText(column, fmt::format("({})[v.place]", array));
    arrays_.push_back(std::move(array));
    names_.push_back(fmt::format("c{}", number));
    return FromText(column, fmt::format("v.c{}", number));
  }

  std::string MatchBefore(const Columns& others) {
    std::vector<std::string> tests;
    for (const size_t index : table_.key)
      tests.push_back(
          Comparing(table_.columns[index], "t." + Name(index), "=", Add(index, &RowWrite::before)));
    for (const size_t index : others) {
      const Type& type = table_.columns[index].type;
      // Such a type need not have equality.
      if (type.IsOpaque()) continue;
      const std::string value = Add(index, &RowWrite::before);
      // `json` has no equality, and entries of format 1 can have NULL in place of JSON's null.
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
  // In FROM itself, unnest would first copy each array to a store of its own.
  std::string Unnest() const {
    const std::string places = fmt::format(", generate_subscripts({}, 1)", arrays_.front());
    return fmt::format("(SELECT unnest({}){}) v({}{})", fmt::join(arrays_, "), unnest("),
                       HasSubscripts() ? places : "", fmt::join(names_, ", "),
                       HasSubscripts() ? ", place" : "");
  }

  // The parameters for as many of the first rows as suit one statement, which leave `rows`.
  Sql::Parameters Take(std::span<const RowWrite* const>& rows) const {
    std::vector<ArrayLiteralBuilder> arrays(fields_.size());
    const size_t most = std::min(rows.size(), HasSubscripts() ? kSubscriptedRows : kChunkRows);
    size_t count = 0;
    for (size_t bytes = 0; count < most && bytes < kChunkBytes; ++count) {
      PrefetchAhead(count, rows.size(), [&](size_t i) -> const RowWrite& { return *rows[i]; });
      // Such a row comes back whole, and there is no telling the size of a partial one.
      if (table_.has_unenforced_triggers)
        bytes += rows[count]->partial ? kChunkBytes : rows[count]->after.Bytes();
      for (size_t i = 0; i < fields_.size(); ++i) {
        const auto [column, side] = fields_[i];
        const ValueView value = (rows[count]->*side)[column];
        bytes += sizeof("NULL") + (value ? value->size() : 0);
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
  bool HasSubscripts() const { return fields_.size() > kMostUnnested; }

  const Table& table_;
  std::vector<std::pair<size_t, PackedRow RowWrite::*>> fields_;
  std::vector<std::string> arrays_;
  std::vector<std::string> names_;
};

// The columns besides the key that the statement names. Values of dropped ones go with them.
Columns ColumnsOf(const Table& table, const Statement& statement) {
  Columns columns = statement.verb == Statement::Verb::kUpdate ? statement.columns : table.others;
  std::erase_if(columns, [&](size_t column) {
    return table.columns[column].stored_name.empty() || table.columns[column].is_generated;
  });
  return columns;
}

std::string Compose(const Table& table, const Statement& statement, Source& source) {
  Columns columns = ColumnsOf(table, statement);
  if (statement.verb == Statement::Verb::kInsert) {
    std::vector<std::string> names;
    std::vector<std::string> values;
    columns.insert(columns.end(), table.key.begin(), table.key.end());
    for (const size_t index : columns) {
      if (table.columns[index].is_generated) continue;
      names.push_back(source.Name(index));
      values.push_back(source.Add(index, &RowWrite::after));
    }
    for (const auto& [name, value] : table.later_columns) {
      names.push_back(QuoteIdentifier(name));
      values.push_back(value);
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

// `known` has the values that a partial write omits.
Status CheckStored(const Table& table, std::span<const RowWrite* const> writes,
                   const PackedRow& known, std::vector<Row> stored) {
  TextMap<const Row*> by_key;
  for (Row& row : stored) {
    RETURN_IF_ERROR(MoveToUtc(table, row));
    by_key.emplace(RowKey(table, row), &row);
  }
  for (const RowWrite* write : writes) {
    const auto found = by_key.find(write->key);
    if (found == by_key.end()) return Refused("a trigger changes the row's key");
    const PackedRow after = write->partial ? Filled(write->after, known) : write->after;
    for (const size_t index : table.others) {
      const Column& column = table.columns[index];
      const ValueView kept = (*found->second)[index];
      if (column.stored_name.empty() || column.type.IsOpaque() ||
          SameValue(column.type, kept, after[index]))
        continue;
      return Refused(
          "{}",
          fmt::format("a trigger makes column {} {}, which Redis would not have; publish that "
                      "value, or take the trigger out of `unenforced`",
                      Quoted(column.name), kept ? Quoted(*kept) : "NULL"));
    }
  }
  return OkStatus();
}

}  // namespace

std::string TextOf(const Type& type, const std::string& value) {
  if (type.array && type.Element().IsJson()) return fmt::format(kJsonArrayAsText, value);
  if (type.array || type.kind == Kind::kJson || type.kind == Kind::kStructured)
    return fmt::format("to_jsonb({})", value);
  if (type.IsMoment() || type.IsFloat() || type.IsOpaque())
    return fmt::format("to_jsonb({}) #>> '{{}}'", value);
  return type.kind == Kind::kBoolean ? value + "::text" : value;
}

std::string FromText(const Column& column, const std::string& text) {
  if (!column.type.Is(Kind::kStructured)) {
    return column.former_cast_type.empty()
               ? fmt::format("{}::{}", text, column.cast_type)
               : fmt::format("{}::{}::{}", text, column.former_cast_type, column.cast_type);
  }
  // to_jsonb makes an object of an hstore, which is not among its own spellings.
  const std::string json =
      column.cast_type.ends_with("hstore")
          ? fmt::format(
                "CASE jsonb_typeof({0}::jsonb) WHEN 'object' THEN to_jsonb({1}.hstore(ARRAY(SELECT "
                "unnest(ARRAY[key, value]) "
                "FROM jsonb_each_text({0}::jsonb)))::text) ELSE {0}::jsonb END",
                text, column.equality_schema)
          : text + "::jsonb";
  return fmt::format(
      "(SELECT value FROM jsonb_to_record(jsonb_build_object('value', {})) r(value {}))", json,
      column.cast_type);
}

std::string Comparing(const Column& column, std::string_view left, std::string_view sign,
                      std::string_view right) {
  if (column.equality_schema.empty()) return fmt::format("{} {} {}", left, sign, right);
  return fmt::format("{} OPERATOR({}.{}) {}", left, column.equality_schema, sign, right);
}

bool SameValue(const Type& type, ValueView left, ValueView right) {
  return left == right || (left && right && FieldText(type, *left) == FieldText(type, *right));
}

std::string AllAsText(const Table& table) { return SomeAsText(table, false); }
std::string KeyAsText(const Table& table) { return SomeAsText(table, true); }

std::string SelectRows(const Table& table) {
  return fmt::format("SELECT {} FROM {} t", AllAsText(table), table.sql_name);
}

StatusOr<Sample> SampleRows(Sql& sql, const Table& table, int64_t most) {
  RETURN_IF_ERROR(sql.Begin());
  RETURN_IF_ERROR(sql.Stream(fmt::format("{} LIMIT {}", SelectRows(table), most)));
  ASSIGN_OR_RETURN(std::vector<Row> rows, sql.NextRows());
  ASSIGN_OR_RETURN(const std::vector<Row> more, sql.NextRows());
  const bool is_all = more.empty() && std::ssize(rows) < most;
  if (more.empty()) {
    RETURN_IF_ERROR(sql.Commit());
  } else {
    sql.Disconnect();
  }
  return Sample{.rows = std::move(rows), .is_all = is_all};
}

StatusOr<int64_t> EstimateRows(Sql& sql, const std::string& sql_name) {
  ASSIGN_OR_RETURN(const Value rows, sql.One(R"(
    SELECT sum(pg_relation_size(oid) / CASE WHEN reltuples > 0 AND relpages > 0 THEN 8192.0 * relpages / reltuples ELSE 100 END)::bigint
    FROM pg_class WHERE relkind = 'r' AND (oid = $1::regclass OR oid IN (SELECT relid FROM pg_partition_tree($1::regclass))))",
                                             {sql_name}));
  return IntegerOf(rows);
}

StatusOr<PackedRow> ReadRow(Sql& sql, const Table& table, std::string_view row_key) {
  if (table.sql_name.empty() || table.key.empty() || HasLostKey(table)) return PackedRow();
  const Row like = KeyColumns(table, row_key).value_or(Row(table.columns.size()));
  std::vector<std::string> tests;
  Sql::Parameters key;
  for (const size_t index : table.key) {
    const Column& column = table.columns[index];
    key.push_back(SqlText(column.type, like[index].value_or("")));
    tests.push_back(Comparing(column, "t." + QuoteIdentifier(column.stored_name), "=",
                              FromText(column, fmt::format("${}", key.size()))));
  }
  ASSIGN_OR_RETURN(
      std::vector<Row> rows,
      sql.Rows(fmt::format("{} WHERE {}", SelectRows(table), fmt::join(tests, " AND ")), key));
  if (rows.empty()) return PackedRow();
  RETURN_IF_ERROR(MoveToUtc(table, rows[0]));
  return PackedRow(rows[0]);
}

Status RunStatement(Sql& sql, const Table& table, const Statement& statement,
                    std::span<const RowWrite* const> rows) {
  if (table.sql_name.empty() ||
      (statement.verb == Statement::Verb::kUpdate && ColumnsOf(table, statement).empty()))
    return OkStatus();
  if (HasLostKey(table)) return Refused("the table has lost a column of its key");
  Source source(table);
  const bool looks_back = table.has_unenforced_triggers && !table.is_only_in_postgres &&
                          statement.verb != Statement::Verb::kDelete;
  const std::string text =
      Compose(table, statement, source) + (looks_back ? " RETURNING " + AllAsText(table) : "");
  while (!rows.empty()) {
    const auto left = rows;
    const Sql::Parameters parameters = source.Take(rows);
    const auto sent = left.first(left.size() - rows.size());
    PackedRow known;
    if (looks_back && sent.back()->partial) {
      ASSIGN_OR_RETURN(known, ReadRow(sql, table, sent.back()->key));
    }
    ASSIGN_OR_RETURN(SqlResult result, sql.Execute(text, parameters));
    if (result.affected != sent.size())
      return Refused(
          "something other than cellsync has changed the row, or a trigger skipped the write");
    if (looks_back) RETURN_IF_ERROR(CheckStored(table, sent, known, std::move(result.rows)));
  }
  return OkStatus();
}

Status RunOnNoRows(Sql& sql, const Table& table, const Statement& statement) {
  Source source(table);
  const std::string text = Compose(table, statement, source);
  std::span<const RowWrite* const> none;
  return sql.Do(text, source.Take(none));
}

}  // namespace cellsync
