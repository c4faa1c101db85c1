#include "core/model/model.h"

#include <algorithm>

namespace cellsync {
namespace {

template <typename Named>
std::vector<std::string> NamesOf(const std::vector<Named>& items) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const Named& item : items) names.push_back(item.name);
  return names;
}

}  // namespace

std::optional<size_t> Table::FindColumn(std::string_view column) const {
  const auto found = std::ranges::find(columns, column, &Column::name);
  if (found == columns.end()) return std::nullopt;
  return found - columns.begin();
}

std::string Table::NoSuchColumn(std::string_view column) const {
  if (std::ranges::count(excluded, column) > 0) {
    return fmt::format("column {} of table {} is in `exclude`", Quoted(column), name);
  }
  return fmt::format("table {} has no column {}{}", name, Quoted(column),
                     Suggestion(column, NamesOf(columns)));
}

Expression Table::ColumnExpression(size_t column) const {
  return {.op = Expression::Op::kColumn,
          .type = columns[column].type,
          .column = column,
          .collation = columns[column].collation};
}

bool Table::HasOpaqueKey() const {
  return std::ranges::any_of(key, [&](size_t column) { return columns[column].type.IsOpaque(); });
}

bool Table::IsKey(size_t column) const { return std::ranges::find(key, column) != key.end(); }

std::string Table::NotInRedis() const {
  return fmt::format("table {} has place = \"postgres\"; read it there", name);
}

bool Table::CanHaveLargeRows() const {
  constexpr int kShortText = 1000;
  return std::ranges::any_of(others, [&](size_t column) {
    const Type& type = columns[column].type;
    if (type.IsText()) return type.precision < 0 || type.precision > kShortText;
    return type.array || type.IsJson() || type.IsOpaque() || type.kind == Kind::kBytea;
  });
}

bool Model::HasChannels(const Table& root) const {
  return std::ranges::any_of(
      tables, [&](const Table& table) { return table.notifies && table.root == root.id; });
}

bool Model::HasColdRows() const { return std::ranges::any_of(tables, &Table::HeadsFamily); }

bool Model::DependsOnZone() const {
  if (!functions.empty()) return true;
  for (const Table& table : tables) {
    for (const Column& column : table.columns) {
      if (column.default_value && column.default_value->DependsOnZone()) return true;
    }
    for (const Hazard& hazard : table.hazards) {
      if (hazard.condition && hazard.condition->DependsOnZone()) return true;
    }
    if (std::ranges::any_of(table.checks, &Expression::DependsOnZone, &Check::condition))
      return true;
  }
  return false;
}

const Table* Model::FindTable(std::string_view name) const {
  const auto found = std::ranges::lower_bound(tables, name, {}, &Table::name);
  return found != tables.end() && found->name == name ? &*found : nullptr;
}

bool Model::HasUnbuiltPart(const Table& table) const {
  const auto is_unbuilt = [&](size_t key) { return foreign_keys[key].is_unbuilt; };
  return std::ranges::any_of(table.indexes, &Grouping::is_unbuilt) ||
         std::ranges::any_of(table.counters, &Grouping::is_unbuilt) ||
         std::ranges::any_of(table.uniques, &Unique::is_unbuilt) ||
         std::ranges::any_of(table.foreign_keys, is_unbuilt);
}

std::string Model::NoSuchTable(std::string_view name) const {
  if (held_up.contains(std::string(name)))
    return fmt::format("table {} is held up by a change; see `cellsync status`", name);
  return fmt::format("table {} is not in the configuration{}", Quoted(name),
                     Suggestion(name, NamesOf(tables)));
}

const Callable* Model::FindFunction(std::string_view name) const {
  const auto found = std::ranges::lower_bound(functions, name, {}, &Callable::name);
  return found != functions.end() && found->name == name ? &*found : nullptr;
}

std::string Model::NoSuchFunction(std::string_view name) const {
  const std::string suggestion = Suggestion(name, NamesOf(functions));
  return fmt::format("function {} is not in the configuration{}", Quoted(name),
                     suggestion.empty() ? "; list it, and restart the daemons" : suggestion);
}

bool Touches(RowView before, RowView after, const Columns& columns) {
  return !before || !after || std::ranges::any_of(columns, [&](size_t column) {
    return !SameText(before[column], after[column]);
  });
}

StatusOr<const Table*> Model::TableInRedis(std::string_view name) const {
  const Table* table = FindTable(name);
  if (table == nullptr) return Invalid("{}", NoSuchTable(name));
  if (table->is_only_in_postgres) return Invalid("{}", table->NotInRedis());
  return table;
}

}  // namespace cellsync
