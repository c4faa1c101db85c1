#include <algorithm>

#include "core/model/draft.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

Layout LayoutNamed(const std::string& name) {
  if (name == "json") return Layout::kJson;
  if (name == "map") return Layout::kMap;
  return name == "set" ? Layout::kSet : Layout::kHash;
}

bool SpellAlike(const Type& left, const Type& right) {
  const auto is_plain_text = [](const Type& type) {
    return type.Is(Kind::kText) || type.Is(Kind::kVarchar);
  };
  return (left.IsInteger() && right.IsInteger()) || (is_plain_text(left) && is_plain_text(right)) ||
         left.Name() == right.Name();
}

Status SetOwner(Table& table, const std::string& name, Model& model) {
  const Table* owner = model.FindTable(name);
  if (owner == nullptr) return Invalid("`owner`: {}", model.NoSuchTable(name));
  if (owner->is_only_in_postgres) return Invalid("`owner`: {} is only in PostgreSQL", name);
  const Column& first = table.columns[table.key[0]];
  for (const size_t id : table.foreign_keys) {
    ForeignKey& key = model.foreign_keys[id];
    if (key.parent != owner->id || owner == &table || key.parent_unique ||
        key.columns != Columns{table.key[0]})
      continue;
    if (!SpellAlike(first.type, owner->columns[owner->key[0]].type)) {
      return Invalid("`owner`: column {} must have the type of {}'s key", Quoted(first.name), name);
    }
    table.owner = owner->id;
    key.is_ownership = true;
    key.is_collection = table.IsCollection();
    return OkStatus();
  }
  return Invalid(
      "`owner`: the first key column, {}, needs an enforced foreign key to the primary key of {}",
      Quoted(first.name), name);
}

Status CheckCollection(const Table& table) {
  if (table.layout == Layout::kSet && !table.others.empty()) {
    return Invalid("layout \"set\" holds only a key, but there is also column {}; use \"map\"",
                   Quoted(table.columns[table.others[0]].name));
  }
  if (table.layout == Layout::kMap && table.others.empty()) {
    return Invalid("layout \"map\" needs a column besides the key; use \"set\"");
  }
  if (table.owner && table.key.size() == 1)
    return Invalid("an owned map or set needs a second key column; use layout \"hash\"");
  for (const size_t column : table.key) {
    if (!KeyTextIsValue(table.columns[column].type)) {
      return Invalid("a map or set cannot keep the spelling of a {} key; use layout \"hash\"",
                     table.columns[column].type.Name());
    }
  }
  return OkStatus();
}

// Owned rows are wherever their owner is.
Status SetPlace(Table& table, const std::vector<Draft>& drafts) {
  const Draft* root = &drafts[table.id];
  for (size_t steps = 0; const auto owner = root->table.owner; ++steps) {
    if (steps == drafts.size()) return Invalid("`owner` leads in a circle");
    root = &drafts[*owner];
    if (root->table.IsCollection()) return Invalid("`owner`: a map or set cannot own rows");
  }
  table.root = root->table.id;
  table.notifies =
      root->source.settings().notifies() || drafts[table.id].source.settings().notifies();
  table.on_common = root->source.settings().place() == "common" || root->table.IsCollection();
  const std::string& asked = drafts[table.id].source.settings().place();
  if (asked.empty() || (asked == "common") == table.on_common) return OkStatus();
  if (table.owner) return Invalid("`place` differs from its owner's");
  return Invalid(
      "a map or set without an owner is one key, and lives on common; remove `place` or set "
      "`owner`");
}

}  // namespace

void ApplySettings(std::vector<Draft>& drafts, Model& model) {
  const auto note = [](Draft& draft, const Status& status) {
    if (!status.ok()) draft.problems.emplace_back(Message(status));
  };
  for (Draft& draft : drafts) {
    const schema::Settings& settings = draft.source.settings();
    draft.table.layout = LayoutNamed(settings.layout());
    if (draft.table.key.empty() || draft.table.is_only_in_postgres) continue;
    if (!settings.owner().empty()) note(draft, SetOwner(draft.table, settings.owner(), model));
    if (draft.table.IsCollection()) note(draft, CheckCollection(draft.table));
    AddGroupings(draft);
  }
  for (Draft& draft : drafts) {
    if (!draft.table.is_only_in_postgres) note(draft, SetPlace(draft.table, drafts));
  }
}

}  // namespace cellsync
