#include "connectors/postgres/row_search.h"

#include <fmt/ranges.h>

#include "connectors/postgres/statements.h"
#include "core/model/row_keys.h"
#include "core/sql/syntax.h"
#include "core/values/array.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

// One bad value would fail the statement for all.
Value AsSqlText(const Type& type, std::string_view escaped) {
  const std::string text = Unescape(escaped);
  if (text.find('\0') != std::string::npos) return std::nullopt;
  std::string sql_text = SqlText(type, text);
  return ParseText(type.Unlimited(), sql_text).ok() ? Value(std::move(sql_text)) : std::nullopt;
}

bool IsOfFixedSize(const Type& type) {
  return !type.array && (type.IsInteger() || type.IsFloat() || type.IsMoment() ||
                         type.Is(Kind::kBoolean) || type.Is(Kind::kUuid));
}

std::string Limit(std::optional<size_t> rows) {
  return rows ? fmt::format("LIMIT {}", *rows) : "OFFSET 0";
}

std::string WithinBytes(const Table& table, const std::string& query, std::optional<size_t> bytes) {
  if (!bytes || !table.CanHaveLargeRows()) return query;
  std::vector<std::string> names;
  std::vector<std::string> sizes;
  for (const Column& column : table.columns) {
    names.push_back(fmt::format("c{}", names.size()));
    if (!IsOfFixedSize(column.type))
      sizes.push_back(fmt::format("coalesce(octet_length({}::text), 0)", names.back()));
  }
  return fmt::format(
      "SELECT {0}, place FROM (SELECT *, sum({1}) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 "
      "PRECEDING) AS before "
      "FROM ({2}) found({0}, place)) sized WHERE coalesce(before, 0) <= {3}",
      fmt::join(names, ", "), fmt::join(sizes, " + "), query, *bytes);
}

}  // namespace

RowSearch::RowSearch(const Table& table, const Columns& columns) : table_(&table) {
  for (const size_t column : columns)
    parts_.push_back({.column = column, .like = &table.columns[column]});
}

RowSearch RowSearch::ByKey(const Table& table) {
  RowSearch search(table, table.key);
  search.finds_one_each_ = true;
  return search;
}

RowSearch RowSearch::ByFamily(const Table& table) {
  return table.owner ? RowSearch(table, {table.key[0]}) : ByKey(table);
}

RowSearch RowSearch::Like(const Model& model, const FactId& id) {
  const Table& table = model.tables[id.table];
  if (id.kind == FactId::Kind::kRow) return ByKey(table);
  if (id.kind == FactId::Kind::kMembers) return {table, table.indexes[id.part].by};
  RowSearch search(table, {});
  if (id.kind == FactId::Kind::kUniqueOwner) {
    const Unique& unique = table.uniques[id.part];
    for (const auto& [column, lower] : unique.parts)
      search.parts_.push_back({.column = column, .like = &table.columns[column], .lower = lower});
    search.predicate_ = unique.predicate_sql;
    search.nulls_equal_ = unique.nulls_equal;
    return search;
  }
  const ForeignKey& key = model.foreign_keys[id.part];
  for (size_t i = 0; i < key.columns.size(); ++i)
    search.parts_.push_back({.column = key.columns[i],
                             .like = &model.tables[key.parent].columns[key.parent_columns[i]]});
  return search;
}

RowSearch RowSearch::ForKeys() const {
  RowSearch search = *this;
  search.only_keys_ = true;
  return search;
}

bool RowSearch::IsOtherSpelling(const Row& found, std::string_view text) const {
  return finds_one_each_ && table_->HasOpaqueKey() && RowKey(*table_, found) != text;
}

std::string RowSearch::Test(size_t number, std::span<const std::string> texts) const {
  const auto& [index, like, lower] = parts_[number];
  const Column& column = table_->columns[index];
  const std::string given = fmt::format("v.c{}", number);
  std::string stored = "t." + QuoteIdentifier(column.stored_name);
  // A foreign key compares in the parent's type, and a domain over an enum has no operators.
  const bool compare_alike =
      column.type.kind == like->type.kind || (column.type.IsInteger() && like->type.IsInteger()) ||
      (column.type.IsText() && like->type.IsText() && !like->type.Is(Kind::kChar));
  if (!compare_alike || (column.type.kind == Kind::kEnum && column.has_domain))
    stored += "::" + like->cast_type;
  const std::string test = lower ? fmt::format("lower({}::text) = {}", stored, given)
                                 : Comparing(*like, stored, "=", FromText(*like, given));
  // An index serves a test for NULL less well, so it is there only if it is needed.
  const auto is_null = [&](const std::string& text) {
    const std::vector<std::string_view> values = Split(text, ':');
    return number < values.size() && values[number].starts_with('\0');
  };
  const bool seeks_null = nulls_equal_ && std::ranges::any_of(texts, is_null);
  return seeks_null ? fmt::format("({} OR {} IS NULL AND {} IS NULL)", test, stored, given) : test;
}

std::string RowSearch::Arrays(std::span<const std::string> texts) const {
  std::vector<ArrayLiteralBuilder> arrays(parts_.size());
  for (const std::string& text : texts) {
    const std::vector<std::string_view> values = Split(text, ':');
    for (size_t i = 0; i < parts_.size(); ++i) {
      const bool fits = values.size() == parts_.size();
      arrays[i].AddNullable(fits ? AsSqlText(parts_[i].like->type, values[i]) : std::nullopt);
    }
  }
  std::vector<std::string> literals;
  std::vector<std::string> names;
  for (ArrayLiteralBuilder& array : arrays) {
    names.push_back(fmt::format("c{}", names.size()));
    literals.push_back(QuoteLiteral(std::move(array).Finish()) + "::text[]");
  }
  return fmt::format("unnest({}) WITH ORDINALITY v({}, place)", fmt::join(literals, ", "),
                     fmt::join(names, ", "));
}

std::string RowSearch::Query(std::span<const std::string> texts, const SearchLimits& limits) const {
  std::vector<std::string> tests;
  for (size_t i = 0; i < parts_.size(); ++i) tests.push_back(Test(i, texts));
  if (!predicate_.empty()) tests.push_back("(" + predicate_ + ")");
  const std::string query = fmt::format(
      "SELECT {}, v.place - 1 FROM {}, LATERAL (SELECT * FROM {} t WHERE {} {}) t ORDER BY v.place "
      "{}",
      only_keys_ ? KeyAsText(*table_) : AllAsText(*table_), Arrays(texts), table_->sql_name,
      fmt::join(tests, " AND "), Limit(limits.rows_of_each), Limit(limits.rows));
  return WithinBytes(*table_, query, limits.bytes);
}

std::string RowSearch::After(const Table& table, const Row& last, const SearchLimits& limits) {
  std::vector<std::string> names;
  std::vector<std::string> values;
  for (const size_t index : table.key) {
    const Column& column = table.columns[index];
    names.push_back("t." + QuoteIdentifier(column.stored_name));
    if (!last.empty())
      values.push_back(
          FromText(column, QuoteLiteral(SqlText(column.type, last[index].value_or("")))));
  }
  const std::string key = fmt::format("{}", fmt::join(names, ", "));
  const std::string test =
      last.empty() ? "true" : fmt::format("({}) > ({})", key, fmt::join(values, ", "));
  const std::string query =
      fmt::format("SELECT {}, 0 FROM {} t WHERE {} ORDER BY {} {}", AllAsText(table),
                  table.sql_name, test, key, Limit(limits.rows));
  return WithinBytes(table, query, limits.bytes);
}

size_t TakePlace(Row& row) {
  const auto place = static_cast<size_t>(IntegerOf(row.back()));
  row.pop_back();
  return place;
}

Status BeginSearching(Sql& sql) {
  // The statistics of a table that has just filled up would have it read whole for each value.
  return sql.Begin(Sql::Isolation::kSnapshot, {}, "SET LOCAL enable_seqscan = off;");
}

}  // namespace cellsync
