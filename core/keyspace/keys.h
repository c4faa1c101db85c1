// The name of every Redis key.
#pragma once

#include <string>
#include <string_view>

#include "core/model/model.h"

namespace cellsync {

// The keys that belong to no table.
class OwnKeys {
 public:
  explicit OwnKeys(const std::string& prefix) : start_(prefix + "cellsync::") {}

  std::string Position() const { return start_ + "position"; }
  // Also the channel on which a server says that it may have skipped changes.
  std::string Ready() const { return start_ + "ready"; }
  // In its place while some keys are being built again. cellsync's readers know which.
  std::string PartlyReady() const { return start_ + "partlyReady"; }
  // Which outcomes wait for a cell: see outcome_writer.h.
  std::string Withheld() const { return start_ + "withheld"; }
  std::string Cells() const { return start_ + "cells"; }
  std::string Schema() const { return start_ + "schema"; }
  std::string Buckets() const { return start_ + "buckets"; }
  // The offset from which PostgreSQL is right about every cold row.
  std::string Flushed() const { return start_ + "flushed"; }
  // The families that readers would like loaded, each as TABLE:KEY.
  std::string Wanted() const { return start_ + "wanted"; }
  // When keys were last used before `verify` read them: see last_use.h.
  std::string IdleNotes() const { return start_ + "idle"; }
  // It is there for a minute after rows have been evicted early for want of memory.
  std::string Short() const { return start_ + "short"; }
  // The remembered ids: see id_records.h.
  std::string IdBucket(uint32_t bucket) const;
  std::string IdCount() const { return start_ + "id:count"; }
  bool HoldsIds(std::string_view key) const { return key.starts_with(start_ + "id:"); }
  // Format 1 had them all in this hash. While it is there, the others lack some.
  std::string IdsOfFormat1() const { return start_ + "ids"; }
  std::string Outcome(std::string_view id) const;
  bool IsOwn(std::string_view key) const { return key.starts_with(start_); }

 private:
  std::string start_;
};

class Keys : public OwnKeys {
 public:
  explicit Keys(const Model& model) : OwnKeys(model.prefix), model_(model) {}

  // Where a row is: its own key, or its map or set, with the field or member in that.
  std::string Row(const Table& table, std::string_view row_key) const;
  // The same into a string that is used again, which saves an allocation for each row.
  void AssignRow(const Table& table, std::string_view row_key, std::string& name) const;
  static std::string Field(const Table& table, std::string_view row_key);
  // The inverse, for a field of the map or set of `owner_key`.
  static std::string RowKeyOfField(const Table& table, std::string_view owner_key,
                                   std::string_view field);

  std::string KeySet(const Table& table) const { return Of(table, "keys"); }
  std::string Tombstones(const Table& table) const { return Of(table, "gone"); }
  std::string Count(const Table& table) const { return Of(table, "count"); }
  std::string MaxKey(const Table& table) const { return Of(table, "maxKey"); }
  std::string Finder(const Table& table, std::string_view row_key) const {
    return Of(table, "cell", row_key);
  }
  std::string KeyFinder(const Table& table, const Unique& unique) const {
    return Of(table, "keyFinder", unique.label);
  }
  std::string Index(const Table& table, const Grouping& index, std::string_view group) const {
    return Of(table, "index", index.name, group);
  }
  // The rows that a sorted index leaves out, because their `order` is NULL.
  std::string Unordered(const Table& table, const Grouping& index, std::string_view group) const {
    return Of(table, "nulls", index.name, group);
  }
  // Each row's member of a ranking.
  std::string Places(const Table& table, const Grouping& index) const {
    return Of(table, "places", index.name);
  }
  // On common. An owned row has its owner's.
  std::string Channel(const Table& table, std::string_view row_key) const;
  std::string Counter(const Table& table, const Grouping& counter) const {
    return Of(table, "counter", counter.name);
  }
  // The whole total of each group whose sum is not finite.
  std::string CounterParts(const Table& table, const Grouping& counter) const {
    return Of(table, "counterParts", counter.name);
  }
  std::string Referrers(const ForeignKey& key, std::string_view referent) const;

  // Whether the name could be taken for one of these; and whether it has exactly such a shape.
  bool IsNear(std::string_view key) const;
  bool Owns(std::string_view key) const { return IsOwn(key) || Holder(key) != nullptr; }
  // The table that such a key belongs to.
  const Table* Holder(std::string_view key) const;

 private:
  std::string Of(const Table& table, std::string_view what, std::string_view name = {},
                 std::string_view group = {}) const;
  const Table* TableOf(std::string_view key) const;

  const Model& model_;
};

}  // namespace cellsync
