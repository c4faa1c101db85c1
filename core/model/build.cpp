#include "core/model/build.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/model/draft.h"
#include "core/model/table_problems.h"

namespace cellsync {
namespace {

void CheckUnenforcedNames(Draft& draft) {
  std::vector<std::string> known;
  const auto collect = [&](const auto& items) {
    for (const auto& item : items) known.push_back(item.name());
  };
  collect(draft.source.indexes());
  collect(draft.source.checks());
  collect(draft.source.foreign_keys());
  collect(draft.source.obstacles());
  collect(draft.source.particulars().other_indexes());
  for (const schema::Column& column : draft.source.columns()) collect(column.domain_checks());
  for (const std::string& name : draft.source.settings().unenforced()) {
    if (std::ranges::count(known, name) > 0) continue;
    draft.problems.push_back(
        fmt::format("`unenforced` names {}, which is no constraint, index or trigger of it{}",
                    Quoted(name), Suggestion(name, known)));
  }
}

void MarkUnbuilt(const schema::Unbuilt& unbuilt, Table& table, Model& model) {
  const auto is_among = [&](const auto& names, const std::string& name) {
    return unbuilt.everything() || std::ranges::count(names, name) > 0;
  };
  table.is_unbuilt = unbuilt.everything();
  table.has_unbuilt_values = unbuilt.everything() || unbuilt.values();
  for (Grouping& index : table.indexes) index.is_unbuilt = is_among(unbuilt.indexes(), index.name);
  for (Grouping& counter : table.counters)
    counter.is_unbuilt = is_among(unbuilt.counters(), counter.name);
  for (Unique& unique : table.uniques)
    unique.is_unbuilt = is_among(unbuilt.uniques(), unique.label);
  for (const size_t id : table.foreign_keys) {
    ForeignKey& key = model.foreign_keys[id];
    key.is_unbuilt = is_among(unbuilt.foreign_keys(), key.name);
  }
}

std::vector<Draft> DraftAll(const schema::Schema& schema, Model& model) {
  model.prefix = schema.prefix();
  model.time_zone = schema.time_zone();
  model.postgres_version = schema.postgres_version();
  model.cells.assign(schema.cells().begin(), schema.cells().end());
  model.tables.reserve(static_cast<size_t>(schema.tables_size()));
  std::vector<Draft> drafts;
  for (const schema::Table& source : schema.tables()) {
    model.tables.push_back({.name = source.name(),
                            .sql_name = source.sql_name(),
                            .oid = source.oid(),
                            .id = model.tables.size(),
                            .is_partitioned = !source.partitions().empty(),
                            .is_only_in_postgres = IsOnlyInPostgres(source)});
    drafts.push_back({.source = source, .table = model.tables.back()});
    AddColumns(drafts.back(), model);
    AddIndexes(drafts.back());
    AddChecks(drafts.back());
    AddObstacles(drafts.back());
    CheckUnenforcedNames(drafts.back());
  }
  AddForeignKeys(drafts, model);
  ApplySettings(drafts, model);
  AddResidence(drafts, model);
  AddFunctions(schema.functions(), model);
  model.stage = static_cast<Stage>(schema.stage());
  for (const schema::Table& table : schema.held_up()) model.held_up[table.name()] = table.problem();
  for (const Draft& draft : drafts) MarkUnbuilt(draft.source.unbuilt(), draft.table, model);
  return drafts;
}

}  // namespace

Vocabulary Draft::Words() const {
  const auto column = [this](const std::vector<std::string>& name) -> StatusOr<Expression> {
    const auto found = table.FindColumn(name.back());
    if (!found) return Invalid("column {} is not cached", Quoted(name.back()));
    if (table.columns[*found].is_generated)
      return Invalid("column {} is generated", Quoted(name.back()));
    return table.ColumnExpression(*found);
  };
  return {.column = column, .types = table.own_types};
}

Vocabulary Draft::WordsOfCheck() const {
  Vocabulary words = Words();
  words.may_doubt = true;
  return words;
}

Vocabulary Draft::WordsOfDomain(size_t column, bool of_elements) const {
  Expression value = table.ColumnExpression(column);
  if (of_elements) {
    value.type = value.type.Element();
    value.column = 0;
  }
  Vocabulary words = WordsOfCheck();
  words.column = [value](const std::vector<std::string>&) { return value; };
  return words;
}

bool Draft::IsUnenforced(const std::string& name) const {
  return std::ranges::count(source.settings().unenforced(), name) > 0;
}

Columns Draft::InputsOf(const std::string& sql) const {
  const std::vector<std::string> words = SqlWords(sql);
  const std::array<std::string, 2> whole_row = {".", "*"};
  const bool names_all = !std::ranges::search(words, whole_row).empty();
  std::set<size_t> inputs;
  for (const schema::Column& column : source.columns()) {
    if (!names_all && std::ranges::count(words, column.name()) == 0) continue;
    if (const auto cached = table.FindColumn(column.name())) inputs.insert(*cached);
    // A generated column cannot name another.
    for (const std::string& word : SqlWords(column.generated() ? column.default_sql() : "")) {
      if (const auto cached = table.FindColumn(word)) inputs.insert(*cached);
    }
  }
  return {inputs.begin(), inputs.end()};
}

Hazard& Draft::AddHazardOf(const std::string& name, std::string what, const std::string& sql) {
  return table.hazards.emplace_back(Hazard{.name = name,
                                           .what = std::move(what),
                                           .on_insert = true,
                                           .updates = Hazard::Updates::kChanging,
                                           .columns = InputsOf(sql)});
}

StatusOr<Model> BuildModel(const schema::Schema& schema) {
  for (const schema::Table& table : schema.tables()) {
    const schema::Table& twin =
        *std::ranges::find(schema.tables(), table.sql_name(), &schema::Table::sql_name);
    if (&twin != &table)
      return Invalid("tables {} and {} are both {}", twin.name(), table.name(), table.sql_name());
  }
  Model model;
  TableProblems problems;
  for (const Draft& draft : DraftAll(schema, model)) {
    for (const std::string& problem : draft.problems) problems.Add(draft.table.name, problem);
  }
  RETURN_IF_ERROR(problems.ToStatus());
  return model;
}

std::vector<std::vector<std::string>> Diagnose(const schema::Schema& schema) {
  Model model;
  std::vector<std::vector<std::string>> problems;
  for (Draft& draft : DraftAll(schema, model)) problems.push_back(std::move(draft.problems));
  return problems;
}

}  // namespace cellsync
