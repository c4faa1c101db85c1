// The name of something that the planner can know.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "core/events/event.h"

namespace cellsync {

struct FactId {
  enum class Kind : uint8_t {
    kRow,          // `key` is the row key.
    kUniqueOwner,  // `part` is the unique constraint; the fact is the row key that has the value.
    kTotal,        // `part` is the counter, and `key` the group.
    kId,         // `key` is an event id. The fact is its `seq`, and its outcome if that is at hand.
    kOutcome,    // The same, and `part` is the low bits of the `seq`.
    kTombstone,  // `key` is a family's. It says something only while the family's head is absent.
    // As kReferrers. It has no value, and is known while none of those rows is cold.
    kColdReferrers,
    kReferrers,  // `part` is the foreign key, and `key` what is referred to.
    kMembers,    // `part` is the index, and `key` one of its groups. It is held as referrers are.
  };

  Kind kind = Kind::kRow;
  uint32_t table = 0;
  uint32_t part = 0;
  std::string key{};

  static FactId Of(Kind kind, size_t table, size_t part, std::string key) {
    return {.kind = kind,
            .table = static_cast<uint32_t>(table),
            .part = static_cast<uint32_t>(part),
            .key = std::move(key)};
  }

  bool ListsRows() const { return kind >= Kind::kReferrers; }
  bool operator==(const FactId&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const FactId& id) {
    return Hash::combine(std::move(hash), id.kind, id.table, id.part, id.key);
  }
};

// The same name for a lookup, without a copy of the key.
struct FactRef {
  FactRef(FactId::Kind kind, size_t table, size_t part, std::string_view text, FactHint where = {})
      : scope((uint64_t{static_cast<uint8_t>(kind)} << kKindShift) | (table << kTableShift) |
              static_cast<uint32_t>(part)),
        key(text),
        hint(where) {}
  FactRef(const FactId& id) : FactRef(id.kind, id.table, id.part, id.key) {}

  static FactRef OfRow(const Table& table, std::string_view key) {
    return {FactId::Kind::kRow, table.id, 0, key};
  }
  static FactRef OfTombstone(size_t table, std::string_view key) {
    return {FactId::Kind::kTombstone, table, 0, key};
  }
  static FactRef OfId(std::string_view id, FactHint hint = {}) {
    return {FactId::Kind::kId, 0, 0, id, hint};
  }
  static FactRef OfParent(const ForeignKey& key, std::string_view reference) {
    const FactId::Kind kind = key.parent_unique ? FactId::Kind::kUniqueOwner : FactId::Kind::kRow;
    return {kind, key.parent, key.parent_unique.value_or(0), reference};
  }
  // A row, or the owner of a unique value.
  static FactRef At(const Table& table, const Address& address) {
    const FactId::Kind kind = address.unique ? FactId::Kind::kUniqueOwner : FactId::Kind::kRow;
    return {kind, table.id, address.unique.value_or(0), address.text, address.hint};
  }

  FactId Id() const {
    constexpr uint64_t kTables = uint64_t{1} << (kKindShift - kTableShift);
    return FactId::Of(static_cast<FactId::Kind>(scope >> kKindShift),
                      (scope >> kTableShift) % kTables, static_cast<uint32_t>(scope),
                      std::string(key));
  }

  static constexpr unsigned kKindShift = 56;
  static constexpr unsigned kTableShift = 32;

  uint64_t scope;  // The kind, the table and the part.
  std::string_view key;
  FactHint hint;
};

}  // namespace cellsync
