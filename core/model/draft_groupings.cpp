// The indexes and counters that the configuration declares.
#include <re2/re2.h>

#include "core/model/draft.h"
#include "core/sql/typing.h"

namespace cellsync {
namespace {

using Source = schema::Settings::Grouping;

StatusOr<size_t> ColumnNamed(const Table& table, const std::string& name) {
  const auto column = table.FindColumn(name);
  if (!column) return Invalid("{}", table.NoSuchColumn(name));
  return *column;
}

StatusOr<Grouping> MakeGrouping(const Table& table, const Source& source) {
  Grouping grouping{.name = source.name()};
  int arrays = 0;
  for (const std::string& name : source.by()) {
    ASSIGN_OR_RETURN(const size_t column, ColumnNamed(table, name));
    if (table.columns[column].type.IsOpaque())
      return Invalid("only PostgreSQL can compare column {}", Quoted(name));
    grouping.by.push_back(column);
    arrays += table.columns[column].type.array ? 1 : 0;
  }
  if (arrays > 1) return Invalid("`by` can have one array at most");
  return grouping;
}

StatusOr<size_t> OrderColumn(const Table& table, const std::string& name) {
  ASSIGN_OR_RETURN(const size_t column, ColumnNamed(table, name));
  const Type& type = table.columns[column].type;
  if (!CanOrderIndex(type)) return Invalid("cannot order by {}", type.Name());
  return column;
}

// The name is not SQL: it stands as it is, without quotes.
StatusOr<SortKey> ReadSortKey(const Table& table, const std::string& text) {
  static const RE2 kKey(R"((?is)(.*?)(?: +(asc|desc))?(?: +nulls +(first|last))?)");
  std::string name = text;
  std::string direction;
  std::string nulls;
  if (!table.FindColumn(text)) RE2::FullMatch(text, kKey, &name, &direction, &nulls);
  ASSIGN_OR_RETURN(const size_t column, OrderColumn(table, name));
  const bool descending = AsciiLower(direction) == "desc";
  return SortKey{.column = column,
                 .descending = descending,
                 .nulls_first = nulls.empty() ? descending : AsciiLower(nulls) == "first"};
}

Status AddRanking(const Table& table, const std::vector<std::string>& texts, Grouping& index) {
  const auto has = [&](size_t column) {
    return std::ranges::count(index.ranking, column, &SortKey::column) > 0;
  };
  for (const std::string& text : texts) {
    ASSIGN_OR_RETURN(const SortKey key, ReadSortKey(table, text));
    if (has(key.column))
      return Invalid("`order` has column {} twice", Quoted(table.columns[key.column].name));
    index.ranking.push_back(key);
  }
  const bool descending = index.ranking.back().descending;
  for (const size_t column : table.key) {
    const bool is_fixed =
        std::ranges::count(index.by, column) > 0 && !table.columns[column].type.array;
    if (has(column) || is_fixed) continue;
    index.ranking.push_back(
        {.column = column, .descending = descending, .nulls_first = descending});
  }
  return OkStatus();
}

StatusOr<Expression> ReadPredicate(const Draft& draft, const std::string& sql) {
  ASSIGN_OR_RETURN(Expression predicate, Compile("(" + sql + "\n)", draft.Words()));
  ASSIGN_OR_RETURN(predicate, Widened({.kind = Kind::kBoolean}, std::move(predicate)));
  if (predicate.DependsOnZone()) return Invalid("it must not depend on the time zone");
  return predicate;
}

Status AddIndex(Draft& draft, const Source& source) {
  Table& table = draft.table;
  ASSIGN_OR_RETURN(Grouping index, MakeGrouping(table, source));
  if (source.ranking_size() > 0) {
    RETURN_IF_ERROR(AddRanking(table, {source.ranking().begin(), source.ranking().end()}, index));
  } else if (table.FindColumn(source.column())) {
    ASSIGN_OR_RETURN(index.column, OrderColumn(table, source.column()));
  } else if (!source.column().empty()) {
    RETURN_IF_ERROR(AddRanking(table, {source.column()}, index));
  }
  index.inputs = index.by;
  if (index.column) index.inputs.push_back(*index.column);
  for (const SortKey& key : index.ranking) index.inputs.push_back(key.column);
  if (!source.where().empty()) {
    auto predicate = ReadPredicate(draft, source.where());
    RETURN_IF_ERROR(Within("`where`", predicate.status()));
    predicate->CollectColumns(index.inputs);
    index.predicate = *std::move(predicate);
  }
  table.indexes.push_back(std::move(index));
  return OkStatus();
}

Status AddCounter(Table& table, const Source& source) {
  ASSIGN_OR_RETURN(Grouping counter, MakeGrouping(table, source));
  if (!source.column().empty()) {
    ASSIGN_OR_RETURN(const size_t column, ColumnNamed(table, source.column()));
    const Type& type = table.columns[column].type;
    if (!type.IsExact())
      return Invalid("only integers and numerics add up exactly, not {}", type.Name());
    counter.column = column;
  }
  table.counters.push_back(std::move(counter));
  return OkStatus();
}

}  // namespace

void AddGroupings(Draft& draft) {
  const auto note = [&](const std::string& what, const Status& status) {
    if (!status.ok()) draft.problems.emplace_back(Message(Within(what, status)));
  };
  const schema::Settings& settings = draft.source.settings();
  for (const Source& index : settings.indexes())
    note("index " + index.name(), AddIndex(draft, index));
  for (const Source& counter : settings.counters())
    note("counter " + counter.name(), AddCounter(draft.table, counter));
}

}  // namespace cellsync
