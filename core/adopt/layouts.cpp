#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "core/adopt/proposal.h"
#include "core/model/build.h"
#include "core/model/draft.h"
#include "core/sql/syntax.h"

namespace cellsync {
namespace {

// An owner's rows move in one EXEC, and a map is one key.
constexpr int64_t kMostRowsPerOwner = 1000;
constexpr size_t kMostColumnsInMap = 2;
// A lookup table is small, and far smaller than what refers to it.
constexpr int64_t kMostLookupRows = 1000;
constexpr int64_t kLookupRatio = 50;

class Chooser {
 public:
  Chooser(Proposal& proposal, const Model& model) : proposal_(proposal), model_(model) {}

  void Run() {
    for (const Table& table : model_.tables) ChooseOwner(table);
    for (const Table& table : model_.tables) {
      ChoosePlace(table);
      for (const schema::Index& index :
           proposal_.schema.tables(static_cast<int>(table.id)).indexes())
        AddIndex(table, index);
    }
  }

 private:
  schema::Settings& SettingsOf(const Table& table) {
    return *proposal_.schema.mutable_tables(static_cast<int>(table.id))->mutable_settings();
  }
  int64_t RowsOf(size_t table) const {
    return proposal_.remarks.at(model_.tables[table].name).rows;
  }

  // The model has the last word on what is allowed.
  bool Try(const Table& table, const schema::Settings& settings, std::string why) {
    const schema::Settings before = std::exchange(SettingsOf(table), settings);
    const bool allowed = BuildModel(proposal_.schema).ok();
    if (allowed) proposal_.remarks[table.name].layout = std::move(why);
    if (!allowed) SettingsOf(table) = before;
    return allowed;
  }

  void ChooseOwner(const Table& table) {
    for (const size_t id : table.foreign_keys) {
      const ForeignKey& key = model_.foreign_keys[id];
      if (key.columns != Columns{table.key[0]} ||
          RowsOf(table.id) > kMostRowsPerOwner * RowsOf(key.parent))
        continue;
      schema::Settings settings = SettingsOf(table);
      settings.set_owner(model_.tables[key.parent].name);
      if (!Try(table, settings, "Its rows live beside their owner's.")) continue;
      if (table.referred_by.empty() && table.key.size() > 1 &&
          table.others.size() <= kMostColumnsInMap) {
        settings.set_layout(table.others.empty() ? "set" : "map");
        Try(table, settings, fmt::format("One {} for each owner.", settings.layout()));
      }
      return;
    }
  }

  void ChoosePlace(const Table& table) {
    const int64_t rows = RowsOf(table.id);
    if (rows == 0 || rows > kMostLookupRows || !table.foreign_keys.empty()) return;
    bool is_lookup = false;
    for (const size_t id : table.referred_by) {
      const Table& child = model_.tables[model_.foreign_keys[id].table];
      if (SettingsOf(child).owner() == table.name) return;
      is_lookup = is_lookup || RowsOf(child.id) >= kLookupRatio * rows;
    }
    schema::Settings settings = SettingsOf(table);
    settings.set_place("common");
    if (is_lookup) {
      Try(table, settings, "A small lookup table.");
    } else if (table.referred_by.empty() && table.columns.size() == 2 && table.key.size() == 1 &&
               table.columns[table.key[0]].type.IsText()) {
      settings.set_layout("map");
      Try(table, settings, "A few names with their values, as one hash.");
    }
  }

  // Whether queries look for ranges of it, or sort by it.
  bool IsOrdered(const Table& table, size_t column) const {
    const Kind kind = table.columns[column].type.kind;
    // The model lacks the keys that it leaves to PostgreSQL, such as those to tables that are not
    // cached.
    const auto& keys = proposal_.schema.tables(static_cast<int>(table.id)).foreign_keys();
    const bool refers = std::ranges::any_of(keys, [&](const schema::ForeignKey& key) {
      return std::ranges::count(key.columns(), table.columns[column].name) > 0;
    });
    return !refers && kind != Kind::kBoolean && kind != Kind::kEnum && kind != Kind::kUuid &&
           kind != Kind::kInet;
  }

  // Unique ones are in the key finder anyway. Partial ones and those on expressions have no like.
  void AddIndex(const Table& table, const schema::Index& index) {
    if (index.unique() || !index.predicate().empty()) return;
    Columns columns;
    std::string name = "by";
    for (const std::string& key : index.keys()) {
      const std::vector<std::string> words = SqlWords(key);
      const auto column = words.size() == 1 ? table.FindColumn(words[0]) : std::nullopt;
      if (!column) return;
      const Type& type = table.columns[*column].type;
      if (type.array || type.IsJson() || type.IsOpaque()) return;
      columns.push_back(*column);
      name += "_" + words[0];
    }
    RE2::GlobalReplace(&name, R"([:%,\pC])", "_");
    schema::Settings& settings = SettingsOf(table);
    const bool is_collection = settings.layout() == "set" || settings.layout() == "map";
    if (std::ranges::count(settings.indexes(), name, &schema::Settings::Grouping::name) > 0 ||
        (is_collection && columns == Columns{table.key[0]}))
      return;
    schema::Settings::Grouping& added = *settings.add_indexes();
    added.set_name(name);
    if (IsOrdered(table, columns.back())) {
      added.set_column(table.columns[columns.back()].name);
      columns.pop_back();
    }
    for (const size_t column : columns) added.add_by(table.columns[column].name);
  }

  Proposal& proposal_;
  const Model& model_;
};

// A number or a time that is neither given out nor a reference, such as a score.
bool MayChange(const schema::Table& source, const Column& column) {
  const bool refers =
      std::ranges::any_of(source.foreign_keys(), [&](const schema::ForeignKey& key) {
        return std::ranges::count(key.columns(), column.name) > 0;
      });
  const bool is_named_as_id = column.name == "id" || column.name.ends_with("_id");
  return !refers && !is_named_as_id && !column.sequence &&
         (column.type.IsNumber() || column.type.IsMoment());
}

// Events cannot change a key. So where the primary key holds a value that they may want to change,
// a unique index without such values takes its place.
void ChooseKey(schema::Table& source, const Table& table) {
  if (table.key.size() == 1) return;
  const auto changing_in = [&](const Columns& key) {
    return std::ranges::count_if(
        key, [&](size_t column) { return MayChange(source, table.columns[column]); });
  };
  const auto drawbacks = [&](const Columns& key) {
    const bool is_in_primary_key =
        std::ranges::all_of(key, [&](size_t column) { return table.IsKey(column); });
    return std::tuple(changing_in(key), !is_in_primary_key, key.size());
  };
  Columns best = table.key;
  for (const schema::Index& index : source.indexes()) {
    const Columns key = AsKey(table, index);
    if (key.empty() || index.deferrable()) continue;
    if (changing_in(key) < changing_in(table.key) && drawbacks(key) < drawbacks(best)) best = key;
  }
  if (best == table.key) return;
  for (const size_t column : best) source.mutable_settings()->add_key(table.columns[column].name);
}

}  // namespace

Status ChooseLayouts(Proposal& proposal) {
  ASSIGN_OR_RETURN(const Model by_primary_keys, BuildModel(proposal.schema));
  for (const Table& table : by_primary_keys.tables)
    ChooseKey(*proposal.schema.mutable_tables(static_cast<int>(table.id)), table);
  ASSIGN_OR_RETURN(const Model model, BuildModel(proposal.schema));
  Chooser(proposal, model).Run();
  return BuildModel(proposal.schema).status();
}

}  // namespace cellsync
