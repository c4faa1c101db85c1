#include <algorithm>

#include "core/model/draft.h"

namespace cellsync {
namespace {

// The planner cannot look such rows up. So it is sure of a unique index only if the index starts
// with a value that it has just made up.
void AddHazardOfUnique(Table& table, const std::string& name, Columns columns, bool spares_nulls) {
  const Column& first = table.columns[columns[0]];
  Hazard hazard{.name = name, .what = "a unique index, which only PostgreSQL has"};
  if (first.HasFreshDefault()) {
    hazard.occasion = Hazard::Occasion::kGiving;
    hazard.columns = {columns[0]};
  } else {
    hazard.on_insert = true;
    hazard.columns = std::move(columns);
    hazard.spares_nulls = spares_nulls;
  }
  table.hazards.push_back(std::move(hazard));
}

void AddHazardsOfPlace(Table& table, Model& model) {
  table.hazards.push_back({.name = "place",
                           .what = "its rows are only in PostgreSQL",
                           .on_delete = true,
                           .updates = Hazard::Updates::kAll});
  if (!table.key.empty()) AddHazardOfUnique(table, table.key_name, table.key, false);
  for (const Unique& unique : table.uniques) {
    Columns columns;
    for (const Unique::Part& part : unique.parts) columns.push_back(part.column);
    AddHazardOfUnique(table, unique.name, std::move(columns), !unique.nulls_equal);
    // Only a whole index shows how far the sequence has to be.
    if (unique.predicate && table.columns[unique.parts[0].column].sequence)
      table.hazards.back() = {
          .name = unique.name, .what = "a partial unique index", .on_insert = true};
  }
  for (const size_t id : table.foreign_keys) {
    const ForeignKey& key = model.foreign_keys[id];
    model.tables[key.parent].hazards.push_back(
        {.name = key.name,
         .what = fmt::format("a foreign key from {}, which is only in PostgreSQL", table.name),
         .on_delete = true,
         .updates = key.parent_unique ? Hazard::Updates::kChanging : Hazard::Updates::kNone,
         .columns = key.parent_columns});
  }
}

Status CheckOnlyInPostgres(const schema::Settings& settings) {
  const bool needs_redis = (settings.layout() != "hash" && !settings.layout().empty()) ||
                           !settings.owner().empty() || settings.indexes_size() > 0 ||
                           settings.counters_size() > 0 || settings.evicts() || settings.notifies();
  if (!needs_redis) return OkStatus();
  return Invalid(
      "with place = \"postgres\", Redis holds nothing of it; remove `layout`, `owner`, `indexes`, "
      "`counters`, `evict_after` and `notify`");
}

Status JoinFamily(Table& table, const std::vector<Draft>& drafts, Model& model) {
  const bool evicts = drafts[table.id].source.settings().evicts();
  if (evicts && table.owner)
    return Invalid("owned rows leave Redis with their owner; put `evict_after` on {}",
                   model.tables[*table.owner].name);
  if (evicts && table.IsCollection())
    return Invalid("a map or set without an owner is one key, and cannot have `evict_after`");
  Table* head = &table;
  // SetPlace reports a circle.
  for (size_t steps = 0; head->owner && steps < drafts.size(); ++steps)
    head = &model.tables[head->owner.value_or(0)];
  if (head->owner || !drafts[head->id].source.settings().evicts()) return OkStatus();
  table.family = head->id;
  if (head != &table) head->owned.push_back(table.id);
  return OkStatus();
}

}  // namespace

void AddResidence(std::vector<Draft>& drafts, Model& model) {
  for (Draft& draft : drafts) {
    if (draft.table.is_only_in_postgres) AddHazardsOfPlace(draft.table, model);
    const Status status = draft.table.is_only_in_postgres
                              ? CheckOnlyInPostgres(draft.source.settings())
                              : JoinFamily(draft.table, drafts, model);
    if (!status.ok()) draft.problems.emplace_back(Message(status));
  }
}

}  // namespace cellsync
