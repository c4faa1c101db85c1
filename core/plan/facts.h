// What the planner knows of the current state: what it read from Redis, with all that it has
// decided since laid over it. The active daemon is the only writer, so a fact stays true until the
// planner changes it; a changed fact is kept at least until every Redis follower has the change.
//
// A row that is known to exist is resident. So an event that has read a row may change it, and one
// that inserts an owned row has read the owner, for the foreign key.
#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/base/read_pace.h"
#include "core/model/model.h"
#include "core/model/prefetch.h"
#include "core/plan/fact_table.h"

namespace cellsync {

struct Read {
  FactId id;
  size_t limit = 0;    // How many referrers to ask each server for. 0: only count them.
  uint32_t place = 0;  // Where any other fact waits for its value.
};

// A fact that is not a row is held as a row of one value.
PackedRow TextFact(std::string_view text);

class Facts {
 public:
  struct Mark {
    size_t puts = 0;
    size_t links = 0;
  };

  // A number that a changed fact holds for whoever builds the entry.
  struct Note {
    uint32_t* place;
    bool is_first;  // This is the fact's first change in the entry, so it holds none yet.
  };

  Facts(const Model& model, size_t cache_bytes);

  // Entries are numbered from 1 in a term, and `applied` of them are in every store that is read.
  void BeginEntry(uint64_t applied);

  // For an entry that has changed nothing, and is not made after all.
  void AbandonEntry() { --entry_; }

  // An unknown fact reads as absent, counts as a miss, and is noted for TakeReads.
  PackedRow Get(const FactRef& ref);
  Value GetText(const FactRef& ref);
  // Only notes it, if it is unknown.
  void Ask(const FactRef& ref) { AskIfUnknown(ref, table_.Find(ref)); }
  // The same for a few dozen at a time, which is faster. It sets their hints.
  void AskAll(std::span<FactRef> refs);
  // These bring a fact, and some time later its value, into the processor's cache.
  void Warm(FactHint hint) { PrefetchLine(table_.At(hint)); }
  void WarmValue(FactHint hint) {
    if (const Fact* fact = table_.At(hint)) Prefetch(fact->value.Address());
  }
  bool HasReferrers(const FactId& id);
  // The referring row keys, sorted. Nullopt if there are more than `most`, which is found by
  // counting.
  std::optional<std::vector<std::string>> Referrers(const FactId& id, size_t most);
  uint64_t Misses() const { return misses_; }

  Note Put(const FactRef& ref, PackedRow value);
  // For a fact that cannot be there, such as the row of an id that was never given out.
  void KnowAbsent(const FactRef& ref);
  void Link(FactId id, std::string child, bool refers);

  Mark Here() const { return {.puts = puts_.size(), .links = links_.size()}; }
  void RollBack(Mark mark);
  // Notes that the event's effect rests on this fact, whether or not it goes on to change it.
  void RestOn(const FactRef& ref) {
    const Fact& fact = table_[table_.Find(ref)];
    if (fact.changed_in == entry_ && fact.changed_by != Fact::kNoEvent)
      rests_on_.push_back(fact.changed_by);
  }
  void BeginEvent() { rests_on_.clear(); }
  // Makes the changes so far final, as those of `event`. Calls `on_earlier` with each event of the
  // entry that was the last to change one of the same facts, or one that this event rests on.
  template <typename OnEarlier>
  void Settle(uint32_t event, OnEarlier on_earlier) {
    for (const uint32_t earlier : rests_on_) on_earlier(earlier);
    rests_on_.clear();
    for (const Undo& undo : puts_) {
      if (undo.changed_in == entry_) on_earlier(undo.fact->changed_by);
      undo.fact->changed_by = event;
    }
    puts_.clear();
    links_.clear();
  }

  // The first of the noted reads, as many as should fit one round. The others are forgotten.
  std::vector<Read> TakeReads();
  // `reply_bytes` is what the answer took, also where it was too large to be kept.
  void Learn(const Read& read, PackedRow value, size_t reply_bytes = 0);
  // For a read that will not be answered. It is asked for again if it is still needed.
  void Forget(const Read& read);
  // The fact if it is known, with no miss.
  std::optional<PackedRow> Peek(const FactRef& ref);
  void LearnTombstone(const FactId& head, bool has_one);
  void LearnOnlySize(const Read& read, size_t reply_bytes);
  void LearnReferrers(const Read& read, std::vector<std::string> children, bool complete);
  void LearnCount(const Read& read, size_t referrers);

  // These concern the tables that can have cold rows, and are in facts_cold.cpp. A fact that only
  // PostgreSQL can tell counts as a miss too, and is noted for TakeWanted.

  bool HasReads() const { return !reads_.empty(); }
  // Notes those of them that Redis has just been found to lack.
  void WantLacking();
  size_t WantedCount() const { return wanted_.size(); }
  [[nodiscard]] std::vector<FactId> TakeWanted();
  void ForgetWanted() { (void)TakeWanted(); }
  // For an answer that PostgreSQL has given, once the rows that it found are resident.
  void KnowNoneCold(const FactId& id);
  // A miss on one of these is in vain. It takes the place of the earlier list.
  void SetBeyondReach(const std::vector<FactId>& ids) { beyond_reach_ = {ids.begin(), ids.end()}; }
  // The table of the last such miss since the last call.
  [[nodiscard]] const Table* TakeBeyondReach() { return std::exchange(met_beyond_reach_, nullptr); }
  void ForgetBeyondReach() { met_beyond_reach_ = nullptr; }
  // As Get, but a cold fact reads as absent.
  PackedRow GetResident(const FactRef& ref);
  // Of the row's family.
  bool IsResident(const Table& table, std::string_view row_key);
  // As Put, for a fact that Redis will not have.
  void Chill(const FactRef& ref);
  // Whether the planner has read the row from its cache since the last call.
  bool TakeWasRead(const FactRef& ref);

  size_t Bytes() const { return table_.Bytes(); }
  // Nothing is evicted during an entry.
  size_t BytesLearntInEntry() const { return learnt_bytes_; }

 private:
  struct Undo {
    Fact* fact;
    PackedRow value;
    uint64_t changed_in;
    bool known;
    bool cold;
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

  void AskIfUnknown(const FactRef& ref, uint32_t place);
  void AskForReferrers(const FactId& id, Referring& referring, size_t limit);
  ReadPace& PaceOf(const FactId& id);
  void AskBeyondRedis(const FactId& id, Fact& fact);
  void AskForColdReferrers(const FactId& id);
  void Want(const FactId& id, Fact& fact);

  const Model& model_;
  const size_t cache_bytes_;
  FactTable table_;
  absl::node_hash_map<FactId, Referring> referring_;
  std::vector<Undo> puts_;
  std::vector<uint32_t> rests_on_;
  std::vector<Referring*> links_;
  std::vector<Read> reads_;
  std::vector<FactId> lacking_;
  std::vector<FactId> wanted_;
  size_t wanted_bytes_ = 0;
  absl::flat_hash_set<FactId> beyond_reach_;
  const Table* met_beyond_reach_ = nullptr;
  std::vector<ReadPace> paces_;  // Of each table's rows, and last of all other facts.
  uint64_t entry_ = 0;
  uint64_t misses_ = 0;
  size_t learnt_bytes_ = 0;
};

}  // namespace cellsync
