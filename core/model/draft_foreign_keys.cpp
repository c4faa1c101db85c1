#include <algorithm>

#include "core/model/draft.h"

namespace cellsync {
namespace {

Action ActionOf(const std::string& code) {
  if (code == "a") return Action::kNoAction;
  if (code == "r") return Action::kRestrict;
  if (code == "c") return Action::kCascade;
  if (code == "n") return Action::kSetNull;
  return Action::kHandOver;
}

StatusOr<Columns> ColumnsNamed(const Table& table,
                               const google::protobuf::RepeatedPtrField<std::string>& names) {
  Columns columns;
  for (const std::string& name : names) {
    const auto column = table.FindColumn(name);
    if (!column) return Invalid("column {} of {} is not cached", Quoted(name), table.name);
    columns.push_back(*column);
  }
  return columns;
}

// Finds the parent's key or unique constraint, and puts the columns in its order.
Status AimAtConstraint(const Table& parent, ForeignKey& key) {
  const auto fits = [&](const Columns& columns) {
    return std::ranges::is_permutation(columns, key.parent_columns);
  };
  Columns order = parent.key;
  if (!fits(order)) {
    const auto unique = std::ranges::find_if(parent.uniques, [&](const Unique& candidate) {
      return !candidate.predicate && !candidate.deferred && fits(candidate.inputs) &&
             std::ranges::none_of(candidate.parts, &Unique::Part::lower);
    });
    if (unique == parent.uniques.end())
      return Invalid("cellsync does not evaluate the unique constraint that it refers to");
    key.parent_unique = unique - parent.uniques.begin();
    order = unique->inputs;
  }
  Columns columns;
  for (const size_t column : order) {
    columns.push_back(key.columns[static_cast<size_t>(
        std::ranges::find(key.parent_columns, column) - key.parent_columns.begin())]);
  }
  key.columns = columns;
  key.parent_columns = order;
  return OkStatus();
}

StatusOr<ForeignKey> MakeForeignKey(const Model& model, const Table& table,
                                    const schema::ForeignKey& source) {
  if (!source.unknown().empty()) return Invalid("it has {}", source.unknown());
  const auto parent = std::ranges::find(model.tables, source.parent(), &Table::sql_name);
  if (parent == model.tables.end()) return Invalid("{} is not cached", source.parent());
  if (parent->is_only_in_postgres) return Invalid("{} is only in PostgreSQL", parent->name);
  ForeignKey key{.name = source.name(),
                 .id = model.foreign_keys.size(),
                 .table = table.id,
                 .parent = parent->id,
                 .deferred = source.deferred(),
                 .match_full = source.match_full()};
  ASSIGN_OR_RETURN(key.columns, ColumnsNamed(table, source.columns()));
  ASSIGN_OR_RETURN(key.parent_columns, ColumnsNamed(*parent, source.parent_columns()));
  ASSIGN_OR_RETURN(key.columns_to_null, ColumnsNamed(table, source.columns_to_null()));
  if (key.columns_to_null.empty()) key.columns_to_null = key.columns;
  RETURN_IF_ERROR(AimAtConstraint(*parent, key));
  key.on_delete = ActionOf(source.on_delete());
  // A key never changes, so ON UPDATE matters only for a unique constraint.
  if (key.parent_unique) key.on_update = ActionOf(source.on_update());
  for (size_t i = 0; i < key.columns.size(); ++i) {
    const Type& from = table.columns[key.columns[i]].type;
    const Type& to = parent->columns[key.parent_columns[i]].type;
    if (!CommonType(from, to)) return Invalid("it compares {} with {}", from.Name(), to.Name());
    if (table.columns[key.columns[i]].is_generated)
      return Invalid("one of its columns is generated");
    // The planner never changes a key.
    if (key.on_update == Action::kCascade && table.IsKey(key.columns[i]))
      key.on_update = Action::kHandOver;
  }
  return key;
}

bool ChangesChildren(const std::string& action) { return action != "a" && action != "r"; }

std::string AsSql(const google::protobuf::RepeatedPtrField<std::string>& columns) {
  std::string sql;
  for (const std::string& name : columns) sql += QuoteIdentifier(name) + " ";
  return sql;
}

// Even an `unenforced` one changes cached rows by its actions.
void LeaveToPostgres(std::vector<Draft>& drafts, Draft& child, const schema::ForeignKey& key,
                     std::string_view cause) {
  const bool is_enforced = !child.IsUnenforced(key.name());
  if (is_enforced) {
    Hazard& hazard = child.AddHazardOf(key.name(), fmt::format("a foreign key: {}", cause),
                                       AsSql(key.columns()));
    const auto is_stored = [&](const std::string& name) {
      const auto column = child.table.FindColumn(name);
      return column && !child.table.columns[*column].is_generated;
    };
    hazard.spares_nulls = !key.match_full() && std::ranges::all_of(key.columns(), is_stored);
  }
  const auto is_parent = [&](const Draft& draft) {
    return draft.table.sql_name == key.parent() ||
           std::ranges::count(draft.source.partitions(), key.parent()) > 0;
  };
  const auto parent = std::ranges::find_if(drafts, is_parent);
  const bool on_delete = is_enforced || ChangesChildren(key.on_delete());
  const bool on_update = is_enforced || ChangesChildren(key.on_update());
  if (parent == drafts.end() || (!on_delete && !on_update)) return;
  parent->table.hazards.push_back(
      {.name = key.name(),
       .what = fmt::format("a foreign key from {}: {}", child.table.name, cause),
       .on_delete = on_delete,
       .updates = on_update ? Hazard::Updates::kChanging : Hazard::Updates::kNone,
       .columns = parent->InputsOf(AsSql(key.parent_columns()))});
}

void NoteActions(const ForeignKey& key, Model& model) {
  if (key.on_delete != Action::kHandOver && key.on_update != Action::kHandOver) return;
  model.tables[key.parent].hazards.push_back(
      {.name = key.name,
       .what = fmt::format("a foreign key from {} that sets a default or changes a key",
                           model.tables[key.table].name),
       .occasion = Hazard::Occasion::kReferred});
}

}  // namespace

void AddForeignKeys(std::vector<Draft>& drafts, Model& model) {
  std::vector<std::string> triggers;
  for (Draft& draft : drafts) {
    for (const schema::ForeignKey& source : draft.source.foreign_keys()) {
      if (source.not_enforced()) continue;
      auto key = draft.IsUnenforced(source.name()) ? Invalid("it is unenforced, but has an action")
                                                   : MakeForeignKey(model, draft.table, source);
      if (!key.ok()) {
        LeaveToPostgres(drafts, draft, source, Message(key.status()));
        continue;
      }
      NoteActions(*key, model);
      draft.table.foreign_keys.push_back(key->id);
      model.tables[key->parent].referred_by.push_back(key->id);
      model.foreign_keys.push_back(*std::move(key));
      triggers.push_back(source.trigger());
    }
  }
  const auto by_trigger = [&](size_t key) { return triggers[key]; };
  for (Table& table : model.tables) {
    std::ranges::stable_sort(table.referred_by, {}, by_trigger);
    std::ranges::stable_sort(table.foreign_keys, {}, by_trigger);
  }
}

}  // namespace cellsync
