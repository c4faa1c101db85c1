// What the planner knows of the current state: what it read from Redis, with all that it has
// decided since laid over it. The active daemon is the only writer, so a fact stays true until the
// planner changes it; a changed fact is kept at least until every Redis follower has the change.
#pragma once

#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <deque>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/base/read_pace.h"
#include "core/model/model.h"

namespace cellsync {

struct FactId {
  enum class Kind : uint8_t {
    kRow,          // `key` is the row key.
    kUniqueOwner,  // `part` is the unique constraint; the fact is the row key that has the value.
    kTotal,        // `part` is the counter, and `key` the group.
    kIdStamp,      // `key` is an event id.
    kOutcome,
    kReferrers,  // `part` is the foreign key, and `key` what is referred to.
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
  static FactId OfRow(const Table& table, std::string key) {
    return Of(Kind::kRow, table.id, 0, std::move(key));
  }
  static FactId OfEvent(Kind kind, std::string id) { return Of(kind, 0, 0, std::move(id)); }

  bool operator==(const FactId&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const FactId& id) {
    return Hash::combine(
        std::move(hash),
        (uint64_t{id.table} << 32U) ^ (id.part << 8U) ^ static_cast<uint8_t>(id.kind), id.key);
  }
};

struct Read {
  FactId id;
  size_t limit = 0;  // How many referrers to ask each server for. 0: only count them.
  size_t place = 0;  // Where any other fact waits for its value.
};

// A fact that is not a row is held as a row of one value.
PackedRow TextFact(std::string_view text);

class Facts {
 public:
  struct Mark {
    size_t puts = 0;
    size_t links = 0;
  };

  Facts(const Model& model, size_t cache_bytes);

  // Entries are numbered from 1 in a term, and `applied` of them are in every Redis follower.
  void BeginEntry(uint64_t applied);

  // An unknown fact reads as absent, counts as a miss, and is noted for TakeReads.
  PackedRow Get(const FactId& id);
  Value GetText(const FactId& id);
  // For a few dozen at a time: notes those that are unknown as Get does, and brings the others into
  // the processor's cache.
  void Want(std::span<const FactId> ids);
  bool HasReferrers(const FactId& id);
  // The referring row keys, sorted. Nullopt if there are more than `most`, which is found by
  // counting.
  std::optional<std::vector<std::string>> Referrers(const FactId& id, size_t most);
  uint64_t Misses() const { return misses_; }

  // Whether this is the fact's first change in the entry.
  bool Put(const FactId& id, PackedRow value);
  // For a fact that cannot be there, such as the row of an id that was never given out.
  void KnowAbsent(const FactId& id) { Find(id).known = true; }
  void Link(FactId id, std::string child, bool refers);

  Mark Here() const { return {.puts = puts_.size(), .links = links_.size()}; }
  void RollBack(Mark mark);

  // The first of the noted reads, as many as should fit one round. The others are forgotten.
  std::vector<Read> TakeReads();
  void ForgetReads();
  // `reply_bytes` is what the answer took, also where it was too large to be kept.
  void Learn(const Read& read, PackedRow value, size_t reply_bytes = 0);
  void LearnOnlySize(const Read& read, size_t reply_bytes);
  void LearnReferrers(const Read& read, std::vector<std::string> children, bool complete);
  void LearnCount(const Read& read, size_t referrers);

  size_t Bytes() const { return bytes_; }

 private:
  struct Fact {
    PackedRow value{};
    uint64_t changed_in = 0;
    uint32_t place = 0;
    bool known = false;
    bool asked = false;
    bool used = false;
    bool held = false;  // Otherwise its place is free.
    size_t hash = 0;
    FactId id{};
  };

  // With the hash at hand, the index can grow and shrink without touching the facts.
  struct Indexed {
    size_t hash;
    Fact* fact;
  };
  struct Sought {
    size_t hash;
    const FactId& id;
  };
  struct Hashed {
    size_t hash;
  };
  struct ByHash {
    using is_transparent = void;
    size_t operator()(const auto& item) const { return item.hash; }
    bool operator()(const Indexed& one, const Indexed& other) const {
      return one.fact == other.fact;
    }
    bool operator()(const Indexed& one, const Hashed& other) const {
      return one.hash == other.hash;
    }
    bool operator()(const Indexed& one, const Sought& other) const {
      return one.hash == other.hash && one.fact->id == other.id;
    }
  };

  struct Undo {
    Fact* fact;
    PackedRow value;
    uint64_t changed_in;
    bool known;
  };

  // Links are idempotent, so it does not matter how many of them the servers already had.
  struct Referring {
    struct Link {
      std::string child;
      bool refers;
      uint64_t entry;
      bool changed_children = false;
    };

    void LayLinksOver();
    void TakeBackLink();

    std::vector<Link> links;
    std::set<std::string> children{};  // Those that were read, with the first `laid` links.
    size_t laid = 0;
    size_t limit = 0;
    std::optional<size_t> count{};
    bool complete = false;
    bool asked = false;
  };

  Fact& Find(const FactId& id) { return Find({.hash = absl::HashOf(id), .id = id}); }
  Fact& Find(const Sought& sought);
  void Ask(Fact& fact);
  void AskForReferrers(const FactId& id, Referring& referring, size_t limit);
  void Forget(const Read& read);
  ReadPace& PaceOf(const FactId& id);
  // Returns the value that it had.
  PackedRow Replace(Fact& fact, PackedRow value);
  void Evict(uint64_t applied);

  const size_t cache_bytes_;
  std::deque<Fact> facts_;
  std::vector<size_t> free_;
  size_t hand_ = 0;  // In `facts_`: where eviction goes on.
  absl::flat_hash_set<Indexed, ByHash, ByHash> index_;
  absl::node_hash_map<FactId, Referring> referring_;
  std::vector<Undo> puts_;
  std::vector<Referring*> links_;
  std::vector<Read> reads_;
  std::vector<ReadPace> paces_;  // Of each table's rows, and last of all other facts.
  uint64_t entry_ = 0;
  uint64_t misses_ = 0;
  size_t bytes_ = 0;
};

}  // namespace cellsync
