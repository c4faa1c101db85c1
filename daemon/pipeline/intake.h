// Fetch and plan: turns events into entries, as fast as the followers take them.
#pragma once

#include <map>
#include <set>

#include "core/plan/change_stamps.h"
#include "core/plan/planner.h"
#include "daemon/pipeline/cold_reads.h"
#include "daemon/pipeline/committer.h"
#include "daemon/pipeline/fact_sources.h"
#include "daemon/pipeline/memory_watch.h"
#include "daemon/pipeline/parsed_feed.h"
#include "daemon/pipeline/turns.h"

namespace cellsync {

class Intake : public Pinned {
 public:
  Intake(Stores& stores, const Installation& installation, SessionRules session,
         const Placement& placement, std::vector<int64_t> sequences, EventFeed& feed,
         Committer& committer, Flusher& flusher, Turns& turns, ColdReads& cold_reads,
         MemoryWatch& memory, FactSources& sources, Signal& progress);

  // For the turn that the term found, before Run. Returns once every follower has it.
  Task<Status> AbsorbInherited(const Turn& turn);
  Task<Status> Run();

  // The next entries forget these ids. Returns once there is room for as many again.
  Task<Status> Forget(std::vector<Remembered> expired);
  // The next entry gives these outcomes again. Returns once it has been submitted.
  Task<Status> Answer(std::vector<Remembered> owed);

  // From now on, notes in `rows` each row that is inserted or loaded into one of its buckets.
  using BucketRows = std::map<size_t, std::set<std::pair<size_t, std::string>>>;
  void NoteInserts(BucketRows* rows) { noted_ = rows; }
  // Moves a noted bucket between two batches. Returns how many rows it had, once Redis has the
  // move.
  Task<StatusOr<size_t>> MoveBucket(size_t bucket, std::string cell);

  // Loads these families, if they are cold. Returns once PostgreSQL has been asked for them all.
  Task<Status> Load(std::vector<FactId> heads);
  // PostgreSQL has given these, at the offset `flushed` or later. Evicts those that have not
  // changed since that offset, and returns how many once the entry has been submitted.
  Task<StatusOr<size_t>> Evict(std::vector<Family> families, int64_t flushed);
  bool HasChangedAfter(size_t table, std::string_view key, int64_t offset) const {
    return stamps_.HasChangedAfter(table, key, offset);
  }
  bool TakeWasRead(const FactRef& ref) { return planner_.Known().TakeWasRead(ref); }

  // Makes an entry of the step, between two batches. With `walk`, its rows are the walk's next.
  Task<Status> Build(BuildStep step, RowWalk* walk);
  // The same at once, before Run.
  Task<Status> PlanBuild(BuildStep& step, std::optional<RowWalk>& walk);

  void SetLibrary(std::shared_ptr<const routine::Library> library) {
    planner_.SetLibrary(std::move(library));
  }

  const Cursors& Consumed() const { return planner_.Consumed(); }
  uint64_t Seq() const { return planner_.Seq(); }
  size_t HeldCount() const { return planner_.Held().Count(); }
  size_t AwaitingRowsCount() const { return planner_.AwaitingRows().Count(); }
  bool IsInTurn() const { return is_in_turn_; }
  // For when something that it waits for may have changed.
  void Wake();

 private:
  void Fill();
  bool HasRoom() const;
  Task<Status> Pause(Signal& signal);
  Task<Status> Learn(std::vector<Read> reads);
  void BeginEntry();
  // None if nothing has gone into it.
  std::optional<Entry> FinishEntry();
  void AbandonEntry();
  Task<Status> CheckDoubtedSchema();
  Task<Status> PlanEntry();
  Task<Status> DecideWaiting();
  Task<Status> Submit(Entry entry);
  void NoteInsertsOf(const Entry& entry);
  // Lets the loop turn, if this has had its share of time since it last did.
  Task<Status> GiveWay();
  Task<Status> PlanMove(const ColdAnswer& cold);

  // These are in intake_cold.cpp.
  struct Eviction {
    std::vector<Family> families;
    int64_t flushed = 0;
    std::optional<size_t> evicted{};
  };
  // Whether it has done anything.
  Task<StatusOr<bool>> ServeColdRows();
  Task<Status> PlanLoad(ColdAnswer& answer);
  Task<Status> PlanEviction();
  std::vector<FactId> ColdRowsOfMove() const;
  void AskForColdRows();
  bool LacksRoomInRedis() const;
  size_t RoomForLoad() const;
  void Wish(const Table& table, std::string_view row_key);

  // The rest are in intake_turns.cpp.
  enum class TurnKind : uint8_t { kSessions, kEvents };
  std::optional<TurnKind> DueTurn();
  Task<Status> TakeTurn(TurnKind kind);
  Task<Status> ServeSessions();
  Task<Status> HandOver();
  Task<Status> RunHeld(HandOverRequest& request, TurnEvents& done);
  // `page` is the first, if it has been read.
  Task<Status> Absorb(Turn turn, std::optional<InboxPage> page);

  Stores& stores_;
  const Model& model_;
  const Placement& placement_;
  ParsedFeed feed_;
  Committer& committer_;
  Flusher& flusher_;
  Turns& turns_;
  ColdReads& cold_reads_;
  MemoryWatch& memory_;
  FactSources& sources_;
  Signal& progress_;
  Planner planner_;

  const bool has_cold_rows_;
  ChangeStamps stamps_;
  std::deque<FactId> wishes_;
  std::shared_ptr<Eviction> eviction_;

  bool knows_redis_sequences_ = true;
  bool is_in_turn_ = false;
  std::optional<absl::Duration> held_since_;
  BucketRows* noted_ = nullptr;
  std::optional<Move> move_;
  size_t rows_moved_ = 0;
  uint64_t entries_begun_ = 0;
  uint64_t entries_submitted_ = 0;
  std::optional<BuildStep> build_step_;
  std::optional<RowWalk> build_walk_;

  absl::Duration gave_way_at_;
};

}  // namespace cellsync
