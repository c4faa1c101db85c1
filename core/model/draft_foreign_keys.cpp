#include <algorithm>

#include "core/model/draft.h"

namespace cellsync {
namespace {

StatusOr<Action> ActionOf(const std::string& code) {
  if (code == "a") return Action::kNoAction;
  if (code == "r") return Action::kRestrict;
  if (code == "c") return Action::kCascade;
  if (code == "n") return Action::kSetNull;
  return Invalid("SET DEFAULT is not supported");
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
      return Invalid("the unique constraint that it refers to is not enforced");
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
  ASSIGN_OR_RETURN(key.on_delete, ActionOf(source.on_delete()));
  // A key never changes, so ON UPDATE matters only for a unique constraint.
  if (key.parent_unique) {
    ASSIGN_OR_RETURN(key.on_update, ActionOf(source.on_update()));
  }
  for (size_t i = 0; i < key.columns.size(); ++i) {
    const Type& from = table.columns[key.columns[i]].type;
    const Type& to = parent->columns[key.parent_columns[i]].type;
    if (!CommonType(from, to)) return Invalid("it compares {} with {}", from.Name(), to.Name());
    if (key.on_update == Action::kCascade && table.IsKey(key.columns[i])) {
      return Invalid("ON UPDATE CASCADE would change the primary key");
    }
  }
  return key;
}

}  // namespace

void AddForeignKeys(std::vector<Draft>& drafts, Model& model) {
  std::vector<std::string> triggers;
  for (Draft& draft : drafts) {
    for (const schema::ForeignKey& source : draft.source.foreign_keys()) {
      if (source.not_enforced() || draft.IsUnenforced(source.name())) continue;
      auto key = MakeForeignKey(model, draft.table, source);
      if (!key.ok()) {
        draft.to_leave_unenforced.push_back(
            {.name = source.name(),
             .reason = fmt::format("a foreign key: {}", Message(key.status()))});
        continue;
      }
      draft.table.foreign_keys.push_back(key->id);
      model.tables[key->parent].referred_by.push_back(key->id);
      model.foreign_keys.push_back(*std::move(key));
      triggers.push_back(source.trigger());
    }
  }
  for (Table& table : model.tables) {
    std::ranges::stable_sort(table.referred_by, {}, [&](size_t key) { return triggers[key]; });
  }
}

}  // namespace cellsync
