#include "core/model/fingerprint.h"

#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/message_differencer.h>

#include <algorithm>

#include "core/base/text.h"

namespace cellsync {
namespace {

using google::protobuf::RepeatedPtrField;
using google::protobuf::util::MessageDifferencer;
using Sentences = std::vector<std::string>;

// Without what may change at any time: plain indexes, and names and numbers that a restored dump
// makes anew.
schema::Table Essentials(schema::Table table, bool restored) {
  auto& indexes = *table.mutable_indexes();
  indexes.erase(std::stable_partition(indexes.begin(), indexes.end(),
                                      [](const schema::Index& index) { return index.unique(); }),
                indexes.end());
  for (schema::ForeignKey& key : *table.mutable_foreign_keys()) key.clear_trigger();
  for (schema::Column& column : *table.mutable_columns()) {
    if (restored) column.clear_number();
  }
  table.clear_oid();
  return table;
}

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
  if (out.size() == before && !MessageDifferencer::Equals(stored, current)) {
    out.push_back(fmt::format(
        "table {} has other settings, other partitions or another order of columns", name));
  }
}

}  // namespace

std::string SchemaToJson(const schema::Schema& schema) {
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

bool OnlyExcludesMore(const schema::Schema& stored, const schema::Schema& current,
                      const std::string& table) {
  const schema::Table* old = Find(stored.tables(), table);
  const schema::Table* now = Find(current.tables(), table);
  if (old == nullptr || now == nullptr ||
      !std::ranges::includes(now->settings().exclude(), old->settings().exclude()))
    return false;
  schema::Table widened = Essentials(*old, false);
  *widened.mutable_settings()->mutable_exclude() = now->settings().exclude();
  return MessageDifferencer::Equals(widened, Essentials(*now, false));
}

schema::Schema WithoutHarmlessColumns(const schema::Schema& stored, schema::Schema current) {
  for (schema::Table& table : *current.mutable_tables()) {
    const schema::Table* old = Find(stored.tables(), table.name());
    auto& columns = *table.mutable_columns();
    const auto matters = [&](const schema::Column& column) {
      const bool fills_itself =
          !column.not_null() || !column.default_sql().empty() || column.has_sequence();
      return old == nullptr || Find(old->columns(), column.name()) != nullptr || !fills_itself;
    };
    columns.erase(std::stable_partition(columns.begin(), columns.end(), matters), columns.end());
  }
  return current;
}

std::vector<std::string> Differences(const schema::Schema& stored, const schema::Schema& current) {
  Sentences out;
  for (const schema::Table& table : current.tables()) {
    if (const schema::Table* old = Find(stored.tables(), table.name())) {
      const bool restored = old->oid() != table.oid();
      CompareTables(Essentials(*old, restored), Essentials(table, restored), out);
    } else {
      out.push_back(fmt::format("table {} is new in the configuration", table.name()));
    }
  }
  for (const schema::Table& table : stored.tables()) {
    if (Find(current.tables(), table.name()) == nullptr)
      out.push_back(fmt::format("table {} is no longer in the configuration", table.name()));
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
