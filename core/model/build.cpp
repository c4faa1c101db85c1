#include "core/model/build.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/base/setting_text.h"
#include "core/model/draft.h"
#include "core/model/table_problems.h"

namespace cellsync {
namespace {

std::string LineToPaste(const Draft& draft, std::string_view setting,
                        const google::protobuf::RepeatedPtrField<std::string>& listed,
                        const std::vector<Unlisted>& missing) {
  std::set<std::string> names;
  for (const std::string& name : listed) names.insert(TomlString(name));
  for (const Unlisted& item : missing) names.insert(TomlString(item.name));
  return fmt::format("under [tables.{}]:\n    {} = [{}]", TomlKey(draft.table.name), setting,
                     fmt::join(names, ", "));
}

void CheckUnenforcedNames(Draft& draft) {
  std::vector<std::string> known;
  const auto collect = [&](const auto& items) {
    for (const auto& item : items) known.push_back(item.name());
  };
  collect(draft.source.indexes());
  collect(draft.source.checks());
  collect(draft.source.foreign_keys());
  collect(draft.source.obstacles());
  for (const schema::Column& column : draft.source.columns()) collect(column.domain_checks());
  for (const std::string& name : draft.source.settings().unenforced()) {
    if (std::ranges::count(known, name) > 0) continue;
    draft.problems.push_back(
        fmt::format("`unenforced` names {}, which is no constraint, index or trigger of it{}",
                    Quoted(name), Suggestion(name, known)));
  }
}

bool HasTriggers(const schema::Table& table) {
  return std::ranges::count(table.obstacles(), ObstacleKind::kTrigger, KindOf) > 0;
}

void Report(const Draft& draft, TableProblems& problems) {
  const auto add = [&](const std::string& problem) { problems.Add(draft.table.name, problem); };
  const schema::Settings& settings = draft.source.settings();
  for (const std::string& problem : draft.problems) add(problem);
  for (const Unlisted& column : draft.to_exclude)
    add(fmt::format("column {} {}", Quoted(column.name), column.reason));
  if (!draft.to_exclude.empty()) {
    problems.AddAdvice("  To leave such columns to PostgreSQL, put this " +
                       LineToPaste(draft, "exclude", settings.exclude(), draft.to_exclude));
  }
  for (const Unlisted& rule : draft.to_leave_unenforced)
    add(fmt::format("cannot enforce {}, {}", Quoted(rule.name), rule.reason));
  if (!draft.to_leave_unenforced.empty()) {
    problems.AddAdvice(
        "  To accept events without testing these, put this " +
        LineToPaste(draft, "unenforced", settings.unenforced(), draft.to_leave_unenforced));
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
                            .has_triggers = HasTriggers(source)});
    drafts.push_back({{}, source, model.tables.back()});
    AddColumns(drafts.back(), model);
    AddConstraints(drafts.back());
    CheckUnenforcedNames(drafts.back());
  }
  AddForeignKeys(drafts, model);
  ApplySettings(drafts, model);
  return drafts;
}

}  // namespace

Vocabulary Draft::Words() const {
  const auto column = [this](const std::vector<std::string>& name) -> StatusOr<Expression> {
    const auto found = table.FindColumn(name.back());
    if (!found) return Invalid("column {} is not cached", Quoted(name.back()));
    return table.ColumnExpression(*found);
  };
  return {.column = column, .types = table.own_types};
}

Vocabulary Draft::WordsOfDomain(size_t column, bool of_elements) const {
  Expression value = table.ColumnExpression(column);
  if (of_elements) {
    value.type = value.type.Element();
    value.column = 0;
  }
  Vocabulary words = Words();
  words.column = [value](const std::vector<std::string>&) { return value; };
  return words;
}

bool Draft::IsUnenforced(const std::string& name) const {
  return std::ranges::count(source.settings().unenforced(), name) > 0;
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
  for (const Draft& draft : DraftAll(schema, model)) Report(draft, problems);
  RETURN_IF_ERROR(problems.ToStatus());
  return model;
}

StatusOr<Model> BuildStoredModel(const schema::Schema& schema) {
  Model model;
  TableProblems problems;
  for (Draft& draft : DraftAll(schema, model)) {
    draft.to_leave_unenforced.clear();
    Report(draft, problems);
  }
  RETURN_IF_ERROR(problems.ToStatus());
  return model;
}

std::vector<Diagnosis> Diagnose(const schema::Schema& schema) {
  Model model;
  const std::vector<Draft> drafts = DraftAll(schema, model);
  return {drafts.begin(), drafts.end()};
}

}  // namespace cellsync
