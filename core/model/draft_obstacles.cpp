#include "core/model/draft.h"
#include "core/model/obstacles.h"

namespace cellsync {
namespace {

using Updates = Hazard::Updates;

// OLD's columns are followed by NEW's.
StatusOr<Expression> CompileWhen(const Draft& draft, const std::string& sql) {
  Vocabulary words = draft.Words();
  words.column = [&draft](const std::vector<std::string>& name) -> StatusOr<Expression> {
    ASSIGN_OR_RETURN(Expression column, draft.Words().column(name));
    if (name.front() == "new") column.column += draft.table.columns.size();
    return column;
  };
  return Compile(sql, words);
}

// A flush merges a row's changes, and that must not fire a trigger that no event did. The merged
// row after is one that the planner has seen, but it can follow another row before.
void AllowForMerging(Draft& draft, const Hazard& trigger, const std::string& when) {
  Columns read;
  trigger.condition->CollectColumns(read);
  const bool reads_old =
      std::ranges::any_of(read, [&](size_t column) { return column < draft.table.columns.size(); });
  draft.table.hazards.push_back({.name = trigger.name,
                                 .what = trigger.what,
                                 .updates = Updates::kChanging,
                                 .columns = draft.InputsOf(when),
                                 .condition = reads_old ? std::nullopt : trigger.condition});
}

void AddHook(Draft& draft, const schema::Obstacle& obstacle, const schema::Hook& hook) {
  Table& table = draft.table;
  Hazard hazard{.name = obstacle.name(),
                .what = obstacle.what(),
                .on_insert = hook.on_insert(),
                .on_delete = hook.on_delete(),
                .updates = hook.on_update() ? Updates::kAll : Updates::kNone,
                .per_statement = hook.per_statement()};
  if (hook.on_update() && !hook.inputs().empty()) {
    hazard.updates = Updates::kChanging;
    hazard.columns = draft.InputsOf(hook.inputs());
  } else if (hook.on_update() && !hook.assigned().empty()) {
    hazard.updates = Updates::kAssigning;
    std::string names;
    for (const std::string& name : hook.assigned()) names += QuoteIdentifier(name) + " ";
    hazard.columns = draft.InputsOf(names);
  }
  if (!hook.condition().empty()) {
    hazard.what += fmt::format(" WHEN {}", hook.condition());
    auto condition = CompileWhen(draft, hook.condition());
    if (condition.ok()) {
      hazard.condition = *std::move(condition);
      AllowForMerging(draft, hazard, hook.condition());
    }
  }
  table.hazards.push_back(std::move(hazard));
}

void AddObstacle(Draft& draft, const schema::Obstacle& obstacle) {
  std::vector<schema::Hook> hooks;
  std::ranges::copy_if(draft.source.particulars().hooks(), std::back_inserter(hooks),
                       [&](const schema::Hook& hook) { return hook.name() == obstacle.name(); });
  for (const schema::Hook& hook : hooks) {
    draft.table.needs_row_first = draft.table.needs_row_first || hook.per_statement();
    if (hook.instead() && hook.on_insert()) draft.table.has_instead_of_insert = true;
  }
  if (draft.IsUnenforced(obstacle.name()) &&
      std::ranges::none_of(hooks, &schema::Hook::may_write_cache)) {
    if (KindOf(obstacle) == ObstacleKind::kTrigger) draft.table.has_unenforced_triggers = true;
    return;
  }
  if (KindOf(obstacle) == ObstacleKind::kSubscription) {
    draft.problems.emplace_back("a subscription writes it, and cannot take turns");
    return;
  }
  if (hooks.empty()) {
    schema::Hook& anything = hooks.emplace_back();
    anything.set_on_insert(true);
    anything.set_on_update(true);
    anything.set_on_delete(true);
  }
  for (const schema::Hook& hook : hooks) AddHook(draft, obstacle, hook);
}

}  // namespace

void AddObstacles(Draft& draft) {
  for (const schema::Obstacle& obstacle : draft.source.obstacles()) AddObstacle(draft, obstacle);
}

}  // namespace cellsync
