#include "core/keyspace/amendment.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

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
    if (column.type.labels) text += fmt::format("{}", fmt::join(*column.type.labels, "\n"));
    text += ';';
  }
  return text;
}

// All that decides the names of a table's rows, and where they are.
std::string Address(const Model& model, const Table& table, bool numbered) {
  return fmt::format("{} {} {} {} {} {}", table.sql_name, static_cast<int>(table.layout),
                     table.on_common, table.layout == Layout::kMap && HoldsBareValue(table),
                     Signature(table, table.key, numbered),
                     table.owner ? model.tables[*table.owner].name : "");
}

// Something that is derived from a table's rows, and has keys of its own.
struct Part {
  std::string description;
  std::string definition;
  bool has_groups = false;
  std::string second_stem{};
};

// By the name of its key, or the start of its keys' names.
std::map<std::string, Part> PartsOf(const Model& model, const Table& table, bool numbered) {
  const Keys keys(model);
  const auto define = [&](const Grouping& grouping) {
    return Signature(table, grouping.by, numbered) + "/" +
           (grouping.column ? Signature(table, {*grouping.column}, numbered) : "");
  };
  std::map<std::string, Part> parts;
  for (const Grouping& index : table.indexes) {
    parts[keys.Index(table, index, "")] = {.description = "index " + index.name,
                                           .definition = define(index),
                                           .has_groups = true,
                                           .second_stem = keys.Unordered(table, index, "")};
  }
  for (const Grouping& counter : table.counters) {
    parts[keys.Counter(table, counter)] = {.description = "counter " + counter.name,
                                           .definition = define(counter),
                                           .second_stem = keys.CounterParts(table, counter)};
  }
  for (const Unique& unique : table.uniques) {
    parts[keys.KeyFinder(table, unique)] = {
        .description = "the finder of " + unique.label,
        .definition =
            fmt::format("{} {} {}", Signature(table, unique.inputs, numbered), unique.nulls_equal,
                        unique.predicate ? Meaning(*unique.predicate, table) : "")};
  }
  for (const size_t id : table.foreign_keys) {
    const ForeignKey& key = model.foreign_keys[id];
    if (key.is_collection) continue;
    parts[keys.Referrers(key, "")] = {
        .description = "the reverse index of " + key.name,
        .definition = Signature(table, key.columns, numbered) +
                      Signature(model.tables[key.parent], key.parent_columns, false),
        .has_groups = true};
  }
  if (std::ranges::any_of(
          table.key, [&](size_t column) { return table.columns[column].sequence.has_value(); })) {
    parts[keys.MaxKey(table)] = {.description = "the last id", .definition = ""};
  }
  return parts;
}

}  // namespace

TableWork TableWork::Whole(const Table& table) {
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

StatusOr<Amendment> Amendment::Between(const schema::Schema& before, const schema::Schema& after,
                                       const std::vector<std::string>& unguarded) {
  Amendment amendment;
  ASSIGN_OR_RETURN(amendment.before_, BuildModel(before));
  ASSIGN_OR_RETURN(const Model model, BuildModel(after));
  for (const Table& table : model.tables) {
    const Table* old = amendment.before_.FindTable(table.name);
    const auto& partitions = after.tables(static_cast<int>(table.id)).partitions();
    const auto was_open = [&](const std::string& name) {
      return std::ranges::count(unguarded, name) > 0;
    };
    const bool numbered = old != nullptr && KeepsNumbers(before.tables(static_cast<int>(old->id)),
                                                         after.tables(static_cast<int>(table.id)));
    const bool in_place =
        old != nullptr &&
        Address(amendment.before_, *old, numbered) == Address(model, table, numbered) &&
        before.prefix() == after.prefix() &&
        std::ranges::equal(before.tables(static_cast<int>(old->id)).partitions(), partitions) &&
        !was_open(table.sql_name) && std::ranges::none_of(partitions, was_open);
    if (old != nullptr &&
        Signature(*old, old->key, false) + Signature(*old, old->others, false) !=
            Signature(table, table.key, false) + Signature(table, table.others, false)) {
      amendment.reshaped_.insert(table.name);
    }
    if (in_place) {
      amendment.AmendTable(model, *old, table, numbered);
      continue;
    }
    amendment.work_.push_back(TableWork::Whole(table));
    amendment.steps_.push_back(
        fmt::format("load table {}{}", table.name, old != nullptr ? " anew" : ""));
    if (old == nullptr) continue;
    amendment.stale_tables_.insert(table.name);
    amendment.keeps_readers_ = false;
  }
  for (const Table& old : amendment.before_.tables) {
    if (model.FindTable(old.name) != nullptr) continue;
    amendment.stale_tables_.insert(old.name);
    amendment.reshaped_.insert(old.name);
    amendment.steps_.push_back(
        fmt::format("delete table {} from Redis, and remove its guard", old.name));
  }
  if (!amendment.keeps_readers_) amendment.steps_.emplace_back("mark Redis as not ready meanwhile");
  return amendment;
}

void Amendment::AmendTable(const Model& after, const Table& old, const Table& table,
                           bool numbered) {
  TableWork work = TableWork::Whole(table);
  work.rows = Signature(old, old.others, numbered) == Signature(table, table.others, numbered)
                  ? TableWork::Rows::kKeep
                  : TableWork::Rows::kRewrite;
  if (work.rows == TableWork::Rows::kRewrite)
    steps_.push_back(fmt::format("rewrite the rows of {}", table.name));

  const std::map<std::string, Part> old_parts = PartsOf(before_, old, numbered);
  std::map<std::string, Part> to_build = PartsOf(after, table, numbered);
  for (const auto& [stem, part] : old_parts) {
    const auto successor = to_build.find(stem);
    if (successor != to_build.end() && successor->second.definition == part.definition) {
      to_build.erase(successor);
      continue;
    }
    keeps_readers_ = keeps_readers_ && successor == to_build.end();
    stale_stems_[stem] = part.has_groups;
    if (!part.second_stem.empty()) stale_stems_[part.second_stem] = part.has_groups;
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
  return std::ranges::any_of(stale_stems_, [&](const auto& stale) {
    const auto& [stem, has_groups] = stale;
    return key.starts_with(stem) &&
           (key.size() == stem.size() || (has_groups && key[stem.size()] == ':'));
  });
}

}  // namespace cellsync
