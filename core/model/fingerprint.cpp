#include "core/model/fingerprint.h"

#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/model/meaning.h"

namespace cellsync {
namespace {

using google::protobuf::RepeatedPtrField;
using google::protobuf::util::MessageDifferencer;
using Sentences = std::vector<std::string>;

void RemoveIndexes(schema::Table& table, bool unique) {
  auto& indexes = *table.mutable_indexes();
  const auto stays = [&](const schema::Index& index) { return index.unique() != unique; };
  indexes.erase(std::stable_partition(indexes.begin(), indexes.end(), stays), indexes.end());
}

// Without what may change at any time: plain indexes, whether a CHECK has been validated, and names
// and numbers that a restored dump makes anew.
schema::Table Essentials(schema::Table table, bool numbered) {
  RemoveIndexes(table, false);
  for (schema::ForeignKey& key : *table.mutable_foreign_keys()) key.clear_trigger();
  for (schema::Check& check : *table.mutable_checks()) check.clear_not_valid();
  for (schema::Column& column : *table.mutable_columns()) {
    if (!numbered) column.clear_number();
    // These follow from the rest, and format 1 lacks them.
    column.clear_structured();
    column.clear_equality_schema();
    column.clear_is_virtual();
  }
  table.clear_oid();
  table.clear_particulars();
  table.clear_unbuilt();
  table.clear_once_excluded();
  return table;
}

// What the unique indexes rule out, whatever they are called and however many say the same.
std::set<std::string> UniqueRules(const schema::Table& meaning) {
  std::set<std::string> rules;
  for (schema::Index index : meaning.indexes()) {
    index.clear_name();
    rules.insert(index.SerializeAsString());
    index.clear_primary();
    rules.insert(index.SerializeAsString());
  }
  return rules;
}

// The essentials of a table as it was and as it is, in a form that can be compared.
struct Versions {
  Versions(const schema::Table& old, const schema::Table& now)
      : stored(Essentials(old, KeepsNumbers(old, now))),
        current(Essentials(now, KeepsNumbers(old, now))) {
    // The usual case, which needs nothing compiled.
    if (MessageDifferencer::Equals(stored, current)) return;
    stored = Meaning(stored);
    current = Meaning(current);
    has_renamed_indexes = UniqueRules(stored) == UniqueRules(current);
    if (has_renamed_indexes) *current.mutable_indexes() = stored.indexes();
  }

  schema::Table stored;
  schema::Table current;
  bool has_renamed_indexes = false;
};

template <typename Item>
const Item* Find(const RepeatedPtrField<Item>& items, const std::string& name) {
  const auto found = std::find_if(items.begin(), items.end(),
                                  [&](const Item& item) { return item.name() == name; });
  return found == items.end() ? nullptr : &*found;
}

template <typename Item>
void CompareItems(const std::string& table, std::string_view what,
                  const RepeatedPtrField<Item>& stored, const RepeatedPtrField<Item>& current,
                  Sentences& out) {
  for (const Item& item : current) {
    const Item* old = Find(stored, item.name());
    if (old != nullptr && MessageDifferencer::Equals(*old, item)) continue;
    out.push_back(fmt::format("table {} has a {} {} {}", table, old == nullptr ? "new" : "changed",
                              what, Quoted(item.name())));
  }
  for (const Item& item : stored) {
    if (Find(current, item.name()) == nullptr)
      out.push_back(fmt::format("table {} has lost the {} {}", table, what, Quoted(item.name())));
  }
}

void CompareTables(const schema::Table& stored, const schema::Table& current, Sentences& out) {
  const std::string& name = current.name();
  const size_t before = out.size();
  CompareItems(name, "column", stored.columns(), current.columns(), out);
  CompareItems(name, "unique index", stored.indexes(), current.indexes(), out);
  CompareItems(name, "CHECK", stored.checks(), current.checks(), out);
  CompareItems(name, "foreign key", stored.foreign_keys(), current.foreign_keys(), out);
  CompareItems(name, "trigger or constraint", stored.obstacles(), current.obstacles(), out);
  CompareItems(name, "index", stored.settings().indexes(), current.settings().indexes(), out);
  CompareItems(name, "counter", stored.settings().counters(), current.settings().counters(), out);
  if (out.size() > before || MessageDifferencer::Equals(stored, current)) return;
  const bool has_same_settings = MessageDifferencer::Equals(stored.settings(), current.settings());
  out.push_back(fmt::format(
      "table {} has {}", name,
      has_same_settings ? "other partitions, or its columns in another order" : "other settings"));
}

}  // namespace

std::string SchemaToJson(schema::Schema schema) {
  schema.clear_functions();
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string json;
  Require(google::protobuf::util::MessageToJsonString(schema, &json, options).ok());
  return json;
}

StatusOr<schema::Schema> SchemaFromJson(const std::string& json) {
  schema::Schema schema;
  const auto parsed = google::protobuf::util::JsonStringToMessage(json, &schema);
  if (!parsed.ok())
    return Unsafe("the stored schema cannot be read; was it written by a newer cellsync? {}",
                  parsed.ToString());
  return schema;
}

const schema::Table* FindTable(const schema::Schema& schema, const std::string& name) {
  const schema::Table* table = Find(schema.tables(), name);
  return table != nullptr ? table : Find(schema.held_up(), name);
}

std::string HeldUpText(const schema::Table& table) {
  return fmt::format(
      "table {} is held up, and its events wait: {}. Undo the change, or mend the configuration "
      "and run `cellsync migrate`",
      table.name(), table.problem());
}

bool HasClosedGaps(const ColumnNumbers& before, const ColumnNumbers& now) {
  std::map<int, int> moves;
  for (const auto& [name, number] : before) {
    const auto found = now.find(name);
    if (found == now.end()) return false;
    moves[number] = found->second;
  }
  const bool keeps_order =
      std::ranges::is_sorted(moves, {}, [](const auto& move) { return move.second; });
  return keeps_order &&
         std::ranges::any_of(moves, [](const auto& move) { return move.second < move.first; });
}

bool KeepsNumbers(const schema::Table& stored, const schema::Table& current) {
  const auto numbers_of = [](const schema::Table& table) {
    ColumnNumbers numbers;
    for (const schema::Column& column : table.columns()) numbers[column.name()] = column.number();
    return numbers;
  };
  return stored.oid() == current.oid() && !HasClosedGaps(numbers_of(stored), numbers_of(current));
}

schema::Schema WithStoredIndexes(const schema::Schema& stored, schema::Schema current) {
  for (schema::Table& table : *current.mutable_tables()) {
    const schema::Table* old = Find(stored.tables(), table.name());
    if (old == nullptr || !Versions(*old, table).has_renamed_indexes) continue;
    RemoveIndexes(table, true);
    for (const schema::Index& index : old->indexes()) {
      if (index.unique()) *table.add_indexes() = index;
    }
  }
  return current;
}

bool OnlyExcludesMore(const schema::Schema& stored, const schema::Schema& current,
                      const std::string& table) {
  const schema::Table* old = FindTable(stored, table);
  const schema::Table* now = Find(current.tables(), table);
  if (old == nullptr || now == nullptr ||
      !std::ranges::includes(now->settings().exclude(), old->settings().exclude()))
    return false;
  schema::Table widened = *old;
  *widened.mutable_settings()->mutable_exclude() = now->settings().exclude();
  const Versions versions(widened, *now);
  return MessageDifferencer::Equals(versions.stored, versions.current);
}

std::vector<std::string> Differences(const schema::Schema& stored, const schema::Schema& current) {
  Sentences out;
  for (const schema::Table& table : current.tables()) {
    if (const schema::Table* old = Find(stored.tables(), table.name())) {
      const Versions versions(*old, table);
      CompareTables(versions.stored, versions.current, out);
    } else if (Find(stored.held_up(), table.name()) != nullptr) {
      out.push_back(fmt::format("table {} is no longer held up", table.name()));
    } else {
      out.push_back(fmt::format("table {} is new in the configuration", table.name()));
    }
  }
  for (const schema::Table& table : current.held_up()) {
    const schema::Table* old = Find(stored.held_up(), table.name());
    if (old == nullptr || old->problem() != table.problem()) out.push_back(HeldUpText(table));
  }
  for (const auto* tables : {&stored.tables(), &stored.held_up()}) {
    for (const schema::Table& table : *tables) {
      if (FindTable(current, table.name()) == nullptr)
        out.push_back(fmt::format("table {} is no longer in the configuration", table.name()));
    }
  }
  if (stored.prefix() != current.prefix())
    out.push_back(fmt::format("the key prefix was {}", Quoted(stored.prefix())));
  if (!std::ranges::equal(stored.cells(), current.cells()))
    out.emplace_back("the cells have changed");
  if (!std::ranges::equal(stored.topics(), current.topics()))
    out.emplace_back("the event topics have changed");
  return out;
}

}  // namespace cellsync
