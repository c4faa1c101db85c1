#include "core/keyspace/keys.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <span>

#include "core/base/short_text.h"
#include "core/model/row_keys.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

void Join(std::initializer_list<std::string_view> pieces, std::string& joined) {
  size_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  joined.resize(size);
  char* end = joined.data();
  for (const std::string_view piece : pieces) end = CopyText(piece, end);
}

bool IsRowKey(const Table& table, std::span<const std::string_view> parts) {
  if (parts.size() != table.key.size()) return false;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!ParseText(table.columns[table.key[i]].type, Unescape(parts[i])).ok()) return false;
  }
  return true;
}

}  // namespace

std::string OwnKeys::IdBucket(uint32_t bucket) const {
  return absl::StrCat(start_, "id:", absl::Hex(bucket));
}

std::string OwnKeys::Outcome(std::string_view id) const { return start_ + "outcome:" + Escape(id); }

std::string Keys::Row(const Table& table, std::string_view row_key) const {
  std::string name;
  AssignRow(table, row_key, name);
  return name;
}

void Keys::AssignRow(const Table& table, std::string_view row_key, std::string& name) const {
  const std::string_view prefix = model_.prefix;
  if (!table.IsCollection()) return Join({prefix, table.name, ":", row_key}, name);
  if (!table.owner) return Join({prefix, table.name}, name);
  Join({prefix, model_.tables[*table.owner].name, ":", OwnerKey(row_key), ":", table.name}, name);
}

std::string Keys::Field(const Table& table, std::string_view row_key) {
  return AsField(table.owner ? row_key.substr(row_key.find(':') + 1) : row_key);
}

std::string Keys::RowKeyOfField(const Table& table, std::string_view owner_key,
                                std::string_view field) {
  if (!table.owner) return FromField(field, table.key.size());
  return fmt::format("{}:{}", owner_key, FromField(field, table.key.size() - 1));
}

std::string Keys::Referrers(const ForeignKey& key, std::string_view referent) const {
  return Of(model_.tables[key.table], "refs", Escape(key.name), referent);
}

std::string Keys::Channel(const Table& table, std::string_view row_key) const {
  return Of(model_.tables[table.root], "change", FamilyKey(table, row_key));
}

std::string Keys::Of(const Table& table, std::string_view what, std::string_view name,
                     std::string_view group) const {
  std::string key;
  Join({model_.prefix, table.name, "::", what, name.empty() ? "" : ":", name,
        group.empty() ? "" : ":", group},
       key);
  return key;
}

const Table* Keys::TableOf(std::string_view key) const {
  if (!key.starts_with(model_.prefix)) return nullptr;
  key.remove_prefix(model_.prefix.size());
  const Table* table = model_.FindTable(key.substr(0, key.find(':')));
  if (table != nullptr && table->is_only_in_postgres) return nullptr;
  const bool bare = key.find(':') == std::string_view::npos;
  return table != nullptr && (!bare || (table->IsCollection() && !table->owner)) ? table : nullptr;
}

bool Keys::IsNear(std::string_view key) const { return IsOwn(key) || TableOf(key) != nullptr; }

const Table* Keys::Holder(std::string_view key) const {
  constexpr auto kKinds = std::to_array<std::string_view>(
      {"keys", "count", "maxKey", "cell", "keyFinder", "index", "nulls", "counter", "counterParts",
       "refs", "gone", "places"});
  const Table* table = TableOf(key);
  if (table == nullptr) return nullptr;
  const auto all_parts = Split(key.substr(model_.prefix.size()), ':');
  const auto parts = std::span(all_parts).subspan(1);
  if (parts.empty()) return table;
  if (parts[0].empty())
    return parts.size() > 1 && std::ranges::count(kKinds, parts[1]) > 0 ? table : nullptr;
  if (table->IsCollection()) return nullptr;
  if (IsRowKey(*table, parts)) return table;
  const Table* owned = parts.size() == 2 ? model_.FindTable(parts[1]) : nullptr;
  const bool fits = owned != nullptr && owned->IsCollection() && owned->owner == table->id &&
                    IsRowKey(*table, parts.first(1));
  return fits ? owned : nullptr;
}

}  // namespace cellsync
