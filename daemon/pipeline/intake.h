// Fetch and plan: turns events into entries, as fast as the followers take them.
#pragma once

#include "core/plan/planner.h"
#include "core/values/json.h"
#include "daemon/pipeline/committer.h"
#include "daemon/pipeline/event_feed.h"

namespace cellsync {

class Intake : public Pinned {
 public:
  Intake(Stores& stores, const Installation& installation, const Placement& placement,
         std::vector<int64_t> sequences, EventFeed& feed, Committer& committer,
         const Flusher& flusher, Signal& progress);

  Task<Status> Run();

  // Returns once an entry that forgets these ids is on its way.
  Task<Status> Forget(std::vector<Remembered> expired);
  const Cursors& Consumed() const { return planner_.Consumed(); }

 private:
  Status Fill();
  Task<Status> PlanBatch();

  Stores& stores_;
  const Model& model_;
  const Placement& placement_;
  EventFeed& feed_;
  Committer& committer_;
  const Flusher& flusher_;
  Signal& progress_;
  JsonParser parser_;
  Planner planner_;
  std::vector<Remembered> expired_;
};

}  // namespace cellsync
