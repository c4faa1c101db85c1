// Gets the planner its facts: from Redis, or from PostgreSQL where a cell is out or keys are not
// built yet.
#pragma once

#include <deque>

#include "core/plan/stand_in.h"
#include "daemon/pipeline/committer.h"
#include "daemon/pipeline/parsed_feed.h"

namespace cellsync {

class FactSources : public Pinned {
 public:
  FactSources(Stores& stores, const Model& model, const Placement& placement,
              std::unique_ptr<Database> database, Committer& committer, Flusher& flusher,
              Signal& progress)
      : stores_(stores),
        model_(model),
        placement_(placement),
        database_(std::move(database)),
        committer_(committer),
        flusher_(flusher),
        progress_(progress),
        settled_(committer.Head()) {}

  // Before an entry is planned. Returns how many of the term's entries the planner may forget.
  uint64_t Prepare();
  void NoteSubmitted(const Entry& entry);

  // The facts that it cannot get just now stay unknown. With `idle_work`, that is done meanwhile.
  Task<Status> Learn(std::vector<Read> reads, Facts& facts, ParsedFeed* idle_work);
  // Moves `walk` on. It gives no rows, and stays, if PostgreSQL cannot be asked.
  Task<StatusOr<std::vector<PackedRow>>> Walk(RowWalk& walk);
  // For when a server has been put out.
  void Wake() { answered_.Notify(); }

 private:
  Task<Status> LearnFromRedis(std::vector<Read> reads, Facts& facts);
  Task<Status> LearnFromPostgres(std::vector<Read> reads, Facts& facts);
  // False if PostgreSQL still lacks something that the planner may have forgotten.
  Task<StatusOr<bool>> AwaitSettled();
  Task<Status> Excuse(const Status& failure);

  Stores& stores_;
  const Model& model_;
  const Placement& placement_;
  const std::unique_ptr<Database> database_;
  Committer& committer_;
  Flusher& flusher_;
  Signal& progress_;
  IdCounts id_counts_;
  Position planned_at_;            // What every Redis follower had when the entry began.
  Position settled_;               // What PostgreSQL must have before it is asked.
  std::deque<int64_t> unflushed_;  // The entries' offsets.
  uint64_t flushed_entries_ = 0;
  Signal answered_;
};

}  // namespace cellsync
