#include "core/keyspace/amendment.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "core/keyspace/row_format.h"
#include "core/model/build.h"
#include "core/model/fingerprint.h"
#include "core/model/meaning.h"

namespace cellsync {
namespace {

// Equal only if the columns' values are: the same columns of the same table, in the same types.
std::string Signature(const Table& table, const Columns& columns, bool numbered) {
  std::string text;
  for (const size_t index : columns) {
    const Column& column = table.columns[index];
    text +=
        fmt::format("{} {} {} {}", JsonString(column.name), column.type.Name(),
                    numbered ? column.number : 0, static_cast<int>(column.collation.case_rules));
    if (column.stored_name.empty()) text += " in doubt";
    if (column.type.labels) text += fmt::format("{}", fmt::join(*column.type.labels, "\n"));
    text += ';';
  }
  return text;
}

// All that decides the names of a table's rows, and where they are.
std::string Address(const Model& model, const Table& table, bool numbered) {
  const bool follows_head = table.family && !table.HeadsFamily();
  return fmt::format("{} {} {} {} {} {} {} {}", table.sql_name, static_cast<int>(table.layout),
                     table.on_common, table.layout == Layout::kMap && HoldsBareValue(table),
                     Signature(table, table.key, numbered),
                     table.owner ? model.tables[*table.owner].name : "", table.HeadsFamily(),
                     follows_head ? Address(model, model.tables[*table.family], false) : "");
}

// Something that is derived from a table's rows, and has keys of its own.
struct Part {
  std::string description;
  std::string definition;
  bool has_groups = false;
  std::string second_stem{};
  bool is_unbuilt = false;
};

// By the name of its key, or the start of its keys' names.
std::map<std::string, Part> PartsOf(const Model& model, const Table& table, bool numbered) {
  const Keys keys(model);
  const auto define = [&](const Grouping& grouping) {
    std::string text = Signature(table, grouping.by, numbered) + "/";
    if (grouping.column) text += Signature(table, {*grouping.column}, numbered);
    for (const SortKey& key : grouping.ranking)
      text += fmt::format("{}{}", key.descending, key.nulls_first);
    if (grouping.predicate) text += Meaning(*grouping.predicate, table);
    return text + Signature(table, grouping.inputs, numbered);
  };
  std::map<std::string, Part> parts;
  for (const Grouping& index : table.indexes) {
    parts[keys.Index(table, index, "")] = {.description = "index " + index.name,
                                           .definition = define(index),
                                           .has_groups = true,
                                           .second_stem = index.IsRanking()
                                                              ? keys.Places(table, index)
                                                              : keys.Unordered(table, index, ""),
                                           .is_unbuilt = index.is_unbuilt};
  }
  for (const Grouping& counter : table.counters) {
    parts[keys.Counter(table, counter)] = {.description = "counter " + counter.name,
                                           .definition = define(counter),
                                           .second_stem = keys.CounterParts(table, counter),
                                           .is_unbuilt = counter.is_unbuilt};
  }
  for (const Unique& unique : table.uniques) {
    parts[keys.KeyFinder(table, unique)] = {
        .description = "the finder of " + unique.label,
        .definition =
            fmt::format("{} {} {}", Signature(table, unique.inputs, numbered), unique.nulls_equal,
                        unique.predicate ? Meaning(*unique.predicate, table) : ""),
        .is_unbuilt = unique.is_unbuilt};
  }
  for (const size_t id : table.foreign_keys) {
    const ForeignKey& key = model.foreign_keys[id];
    if (key.is_collection) continue;
    parts[keys.Referrers(key, "")] = {
        .description = "the reverse index of " + key.name,
        .definition = Signature(table, key.columns, numbered) +
                      Signature(model.tables[key.parent], key.parent_columns, false),
        .has_groups = true,
        .is_unbuilt = key.is_unbuilt};
  }
  if (std::ranges::any_of(
          table.key, [&](size_t column) { return table.columns[column].sequence.has_value(); })) {
    parts[keys.MaxKey(table)] = {.description = "the last id", .definition = ""};
  }
  return parts;
}

void AddStems(const std::string& stem, const Part& part, std::map<std::string, bool>& stems) {
  stems[stem] = part.has_groups;
  if (!part.second_stem.empty()) stems[part.second_stem] = part.has_groups;
}

bool HasStem(const std::map<std::string, bool>& stems, const std::string& key) {
  return std::ranges::any_of(stems, [&](const auto& item) {
    const auto& [stem, has_groups] = item;
    return key.starts_with(stem) &&
           (key.size() == stem.size() || (has_groups && key[stem.size()] == ':'));
  });
}

// False if its key is among them. Signature then tells them from the columns that they are now.
bool CastDoubt(const Doubts& doubts, Table& table) {
  const auto names = doubts.columns.find(table.name);
  for (size_t i = 0; names != doubts.columns.end() && i < table.columns.size(); ++i) {
    if (!names->second.contains(table.columns[i].name)) continue;
    if (table.IsKey(i)) return false;
    table.columns[i].stored_name.clear();
  }
  return true;
}

}  // namespace

TableWork TableWork::Whole(const Table& table) {
  if (table.is_only_in_postgres) return {.derived = {.name = table.name, .id = table.id}};
  TableWork work{.rows = Rows::kLoad,
                 .derived = table,
                 .counters = std::vector<size_t>(table.counters.size())};
  std::iota(work.counters.begin(), work.counters.end(), 0);
  return work;
}

bool TableWork::Any() const {
  return rows != Rows::kKeep || !counters.empty() || !derived.indexes.empty() ||
         !derived.uniques.empty() || !derived.foreign_keys.empty();
}

std::vector<TableWork> TableWork::Passes() const {
  std::vector<TableWork> passes = {*this};
  if (derived.family) {
    TableWork& of_all = passes.emplace_back(*this);
    of_all.rows = Rows::kKeep;
    of_all.derived.uniques.clear();
    of_all.derived.foreign_keys.clear();
    TableWork& of_resident = passes[0];
    of_resident.only_resident = true;
    of_resident.derived.indexes.clear();
    of_resident.counters.clear();
  }
  std::erase_if(passes, [](const TableWork& pass) { return !pass.Any(); });
  return passes;
}

StatusOr<Amendment> Amendment::Between(const schema::Schema& before, const schema::Schema& after,
                                       const Doubts& doubts) {
  Amendment amendment;
  ASSIGN_OR_RETURN(amendment.before_, BuildModel(before));
  ASSIGN_OR_RETURN(amendment.after_, BuildModel(after));
  const Model& model = amendment.after_;
  amendment.keeps_readers_ = !before.withholds_ready();
  const auto was_open = [&](const std::string& name) {
    return std::ranges::count(doubts.tables, name) > 0;
  };
  const auto columns_of = [](const Table& table) {
    return Signature(table, table.key, false) + Signature(table, table.others, false);
  };
  std::set<std::string> sure;
  for (Table& old : amendment.before_.tables) {
    const Table* table = model.FindTable(old.name);
    if (table == nullptr) continue;
    if (columns_of(old) != columns_of(*table)) amendment.reshaped_.insert(old.name);
    const auto& partitions = FindTable(after, old.name)->partitions();
    if (CastDoubt(doubts, old) && !old.is_unbuilt && before.prefix() == after.prefix() &&
        std::ranges::equal(FindTable(before, old.name)->partitions(), partitions) &&
        !was_open(table->sql_name) && std::ranges::none_of(partitions, was_open))
      sure.insert(old.name);
  }
  for (const Table& table : model.tables) {
    const Table* old = amendment.before_.FindTable(table.name);
    const bool numbered = old != nullptr && KeepsNumbers(*FindTable(before, table.name),
                                                         *FindTable(after, table.name));
    // A family comes and goes together.
    const bool is_sure = sure.contains(table.name) &&
                         sure.contains(model.tables[table.family.value_or(table.id)].name);
    amendment.AddTable(model, table, old, numbered, is_sure);
  }
  for (const Table& old : amendment.before_.tables) {
    if (model.held_up.contains(old.name)) continue;
    if (model.FindTable(old.name) != nullptr) continue;
    amendment.stale_tables_.insert(old.name);
    amendment.reshaped_.insert(old.name);
    amendment.steps_.push_back(
        fmt::format("delete table {} from Redis, and remove its guard", old.name));
  }
  if (!amendment.keeps_readers_) amendment.steps_.emplace_back("mark Redis as not ready meanwhile");
  return amendment;
}

// `is_sure` says that Redis has the rows that `old` has in PostgreSQL.
void Amendment::AddTable(const Model& after, const Table& table, const Table* old, bool numbered,
                         bool is_sure) {
  const bool was_in_redis = old != nullptr && !old->is_only_in_postgres;
  if (table.is_only_in_postgres) {
    work_.push_back(TableWork::Whole(table));
    if (!was_in_redis) return;
    stale_tables_.insert(table.name);
    return steps_.push_back(fmt::format("delete table {} from Redis", table.name));
  }
  if (was_in_redis && table.HeadsFamily() &&
      Address(before_, *old, false) == Address(after, table, false))
    kept_resident_.push_back(table.name);
  if (was_in_redis && is_sure &&
      Address(before_, *old, numbered) == Address(after, table, numbered))
    return AmendTable(after, *old, table, numbered);
  work_.push_back(TableWork::Whole(table));
  steps_.push_back(fmt::format("load table {}{}", table.name, was_in_redis ? " anew" : ""));
  if (!was_in_redis) return;
  stale_tables_.insert(table.name);
  keeps_readers_ = keeps_readers_ && old->is_unbuilt;
}

void Amendment::AmendTable(const Model& after, const Table& old, const Table& table,
                           bool numbered) {
  TableWork work = TableWork::Whole(table);
  const bool has_values = !old.has_unbuilt_values && Signature(old, old.others, numbered) ==
                                                         Signature(table, table.others, numbered);
  work.rows = has_values ? TableWork::Rows::kKeep : TableWork::Rows::kRewrite;
  if (work.rows == TableWork::Rows::kRewrite)
    steps_.push_back(fmt::format("rewrite the rows of {}", table.name));

  const std::map<std::string, Part> old_parts = PartsOf(before_, old, numbered);
  std::map<std::string, Part> to_build = PartsOf(after, table, numbered);
  for (const auto& [stem, part] : old_parts) {
    const auto successor = to_build.find(stem);
    if (successor != to_build.end() && successor->second.definition == part.definition &&
        !part.is_unbuilt) {
      to_build.erase(successor);
      continue;
    }
    keeps_readers_ = keeps_readers_ && (successor == to_build.end() || part.is_unbuilt);
    AddStems(stem, part, stale_stems_);
    steps_.push_back(fmt::format("delete {} of {}", part.description, table.name));
  }
  for (const auto& [stem, part] : to_build)
    steps_.push_back(fmt::format("build {} of {}", part.description, table.name));

  const Keys keys(after);
  std::erase_if(work.derived.indexes, [&](const Grouping& index) {
    return !to_build.contains(keys.Index(table, index, ""));
  });
  std::erase_if(work.derived.uniques, [&](const Unique& unique) {
    return !to_build.contains(keys.KeyFinder(table, unique));
  });
  std::erase_if(work.derived.foreign_keys, [&](size_t key) {
    return !to_build.contains(keys.Referrers(after.foreign_keys[key], ""));
  });
  std::erase_if(work.counters, [&](size_t counter) {
    return !to_build.contains(keys.Counter(table, table.counters[counter]));
  });
  work_.push_back(std::move(work));
}

bool Amendment::IsStale(const std::string& key) const {
  const Table* holder = stale_tables_.empty() ? nullptr : Keys(before_).Holder(key);
  if (holder != nullptr && stale_tables_.contains(holder->name)) return true;
  return HasStem(stale_stems_, key);
}

schema::Schema Amendment::AsUnbuilt(schema::Schema after) const {
  const bool changes_held_up =
      !std::ranges::includes(after_.held_up | std::views::keys, before_.held_up | std::views::keys);
  if (DeletesKeys() || changes_held_up || before_.stage == Stage::kSweeping) {
    after.set_stage(schema::Schema::SWEEPING);
  } else if (!steps_.empty()) {
    after.set_stage(schema::Schema::FILLING);
  }
  after.set_withholds_ready(!keeps_readers_);
  for (const TableWork& work : work_) {
    if (!work.Any()) continue;
    const Table& derived = work.derived;
    schema::Unbuilt& unbuilt =
        *after.mutable_tables(static_cast<int>(derived.id))->mutable_unbuilt();
    unbuilt.set_everything(work.rows == TableWork::Rows::kLoad);
    unbuilt.set_values(work.rows == TableWork::Rows::kRewrite);
    for (const Grouping& index : derived.indexes) unbuilt.add_indexes(index.name);
    for (const size_t counter : work.counters) unbuilt.add_counters(derived.counters[counter].name);
    for (const Unique& unique : derived.uniques) unbuilt.add_uniques(unique.label);
    for (const size_t key : derived.foreign_keys)
      unbuilt.add_foreign_keys(after_.foreign_keys[key].name);
    if (unbuilt.everything() && before_.held_up.contains(derived.name))
      after.set_withholds_ready(true);
  }
  return after;
}

StaleKeys::StaleKeys(const Model& model, std::vector<Model> former)
    : model_(model), former_(std::move(former)) {
  const Keys keys(model);
  for (const Table& table : model.tables) {
    for (const auto& [stem, part] : PartsOf(model, table, false)) {
      if (!part.is_unbuilt) AddStems(stem, part, whole_stems_);
    }
    whole_stems_[keys.KeySet(table)] = false;
    whole_stems_[keys.Count(table)] = false;
    whole_stems_[keys.Finder(table, "")] = true;
  }
}

bool StaleKeys::Contains(const std::string& key) const {
  if (const Table* table = Keys(model_).Holder(key)) {
    // No walk through the rows would bring these back, so they are kept up all along.
    if (table->HeadsFamily() && key == Keys(model_).Tombstones(*table)) return false;
    const bool is_row = !key.starts_with(model_.prefix + table->name + "::");
    return table->is_unbuilt || (!is_row && !HasStem(whole_stems_, key));
  }
  return std::ranges::any_of(former_, [&](const Model& former) {
    const Table* table = Keys(former).Holder(key);
    return table != nullptr && !model_.held_up.contains(table->name);
  });
}

}  // namespace cellsync
