#include "core/model/following.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/model/fingerprint.h"
#include "core/model/table_problems.h"

namespace cellsync {
namespace {

using Names = google::protobuf::RepeatedPtrField<std::string>;
using Renames = std::map<std::string, std::string>;

template <typename Item, typename Test>
void EraseIf(google::protobuf::RepeatedPtrField<Item>& items, Test test) {
  items.erase(std::remove_if(items.begin(), items.end(), test), items.end());
}

template <typename Items>
bool HasNamed(const Items& items, const std::string& name) {
  return std::ranges::any_of(items, [&](const auto& item) { return item.name() == name; });
}

Renames RenamesOf(const schema::Table& old, const schema::Table& now) {
  Renames renames;
  if (old.oid() != now.oid()) return renames;
  for (const schema::Column& column : now.columns()) {
    const auto was = std::ranges::find(old.columns(), column.number(), &schema::Column::number);
    // A name that is still there keeps its meaning, whichever column has it.
    if (was != old.columns().end() && !HasNamed(now.columns(), was->name()) &&
        !HasNamed(old.columns(), column.name()))
      renames[was->name()] = column.name();
  }
  return renames;
}

// A ranking's keys go on after the name, as in "gold desc".
void Rename(const Renames& renames, std::string& text) {
  for (const auto& [from, to] : renames) {
    if (text != from && !text.starts_with(from + " ")) continue;
    text.replace(0, from.size(), to);
    return;
  }
}

void Rename(const Renames& renames, schema::Settings& settings) {
  std::vector<Names*> lists = {settings.mutable_key()};
  for (auto* groupings : {settings.mutable_indexes(), settings.mutable_counters()}) {
    for (schema::Settings::Grouping& grouping : *groupings) {
      Rename(renames, *grouping.mutable_column());
      lists.push_back(grouping.mutable_by());
      lists.push_back(grouping.mutable_ranking());
    }
  }
  for (Names* names : lists) {
    for (std::string& name : *names) Rename(renames, name);
  }
}

// An excluded column may hold secrets. So it stays out under any name, and so does another that
// gets its name.
void FollowExcluded(const schema::Table& old, schema::Table& now) {
  const Names& excluded = old.settings().exclude();
  std::set<std::string> names(excluded.begin(), excluded.end());
  names.insert(old.once_excluded().begin(), old.once_excluded().end());
  const bool keeps_numbers = KeepsNumbers(old, now);
  for (const schema::Column& column : now.columns()) {
    const auto was = std::ranges::find(old.columns(), column.number(), &schema::Column::number);
    if (keeps_numbers && was != old.columns().end() &&
        std::ranges::count(excluded, was->name()) > 0)
      names.insert(column.name());
  }
  now.mutable_settings()->clear_exclude();
  for (const std::string& name : names) {
    if (HasNamed(now.columns(), name)) {
      now.mutable_settings()->add_exclude(name);
    } else {
      now.add_once_excluded(name);
    }
  }
}

bool HasConstraint(const schema::Table& table, const std::string& name) {
  const auto has_check = [&](const schema::Column& column) {
    return HasNamed(column.domain_checks(), name);
  };
  return HasNamed(table.indexes(), name) || HasNamed(table.checks(), name) ||
         HasNamed(table.foreign_keys(), name) || HasNamed(table.obstacles(), name) ||
         HasNamed(table.particulars().other_indexes(), name) ||
         std::ranges::any_of(table.columns(), has_check);
}

}  // namespace

schema::Schema WithHeldUp(schema::Schema schema) {
  schema.mutable_tables()->MergeFrom(schema.held_up());
  schema.clear_held_up();
  std::ranges::sort(*schema.mutable_tables(), {}, &schema::Table::name);
  return schema;
}

schema::Schema WantedAsStored(const schema::Schema& stored, const schema::Schema& file) {
  schema::Schema wanted;
  wanted.set_prefix(stored.prefix());
  *wanted.mutable_cells() = stored.cells();
  *wanted.mutable_topics() = stored.topics();
  if (file.has_functions()) *wanted.mutable_functions() = file.functions();
  const schema::Schema all = WithHeldUp(stored);
  for (const schema::Table& table : all.tables()) {
    schema::Table& added = *wanted.add_tables();
    added.set_name(table.name());
    *added.mutable_settings() = table.settings();
  }
  return wanted;
}

bool HasSameSettings(const schema::Schema& stored, const schema::Schema& file) {
  return google::protobuf::util::MessageDifferencer::Equals(WantedAsStored(stored, file), file);
}

void FollowNames(const schema::Schema& stored, schema::Schema& described) {
  for (schema::Table& table : *described.mutable_tables()) {
    const schema::Table* old = FindTable(stored, table.name());
    if (old == nullptr) continue;
    schema::Settings& settings = *table.mutable_settings();
    Rename(RenamesOf(*old, table), settings);
    FollowExcluded(*old, table);
    EraseIf(*settings.mutable_unenforced(),
            [&](const std::string& name) { return !HasConstraint(table, name); });
  }
}

bool HoldUp(const schema::Schema& stored, const Status& problems, schema::Schema& schema) {
  const int before = schema.held_up_size();
  for (const TableProblems::Line& line : TableProblems::LinesOf(problems)) {
    const schema::Table* old = FindTable(stored, line.table);
    if (old == nullptr || !HasNamed(schema.tables(), line.table)) continue;
    EraseIf(*schema.mutable_tables(),
            [&](const schema::Table& table) { return table.name() == line.table; });
    schema::Table& held = *schema.add_held_up() = *old;
    held.set_problem(line.Problem());
  }
  return schema.held_up_size() > before;
}

void KeepHeldUp(const schema::Schema& stored, const schema::Schema& judged,
                schema::Schema& schema) {
  TableProblems problems;
  for (const schema::Table& table : judged.held_up()) problems.Add(table.name(), table.problem());
  HoldUp(stored, problems.ToStatus(), schema);
}

}  // namespace cellsync
