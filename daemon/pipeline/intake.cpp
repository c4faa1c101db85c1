#include "daemon/pipeline/intake.h"

#include "core/events/parse.h"
#include "daemon/pipeline/fetching.h"

namespace cellsync {
namespace {

constexpr size_t kRecordsAtOnce = 32;

}  // namespace

Intake::Intake(Stores& stores, const Installation& installation, const Placement& placement,
               std::vector<int64_t> sequences, EventFeed& feed, Committer& committer,
               const Flusher& flusher, Signal& progress)
    : stores_(stores),
      model_(installation.model),
      placement_(placement),
      feed_(feed),
      committer_(committer),
      flusher_(flusher),
      progress_(progress),
      planner_(model_,
               {.topics = stores.config.topics,
                .remember = stores.config.remember,
                .cache_bytes = stores.config.cache_bytes,
                .batch_ops = stores.config.batch_ops,
                .seed = stores.scope.Clock().Random()},
               {.seq = installation.stored.seq,
                .cursors = installation.stored.cursors,
                .sequences = std::move(sequences)}) {}

Task<Status> Intake::Run() {
  for (;;) {
    while (!committer_.HasRoom() || flusher_.IsFull())
      CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
    CO_RETURN_IF_ERROR(Fill());
    if (planner_.Idle()) {
      CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(feed_.Arrivals()));
    } else {
      CO_RETURN_IF_ERROR(co_await PlanBatch());
    }
  }
}

Task<Status> Intake::Forget(std::vector<Remembered> expired) {
  expired_ = std::move(expired);
  feed_.Arrivals().Notify();
  while (!expired_.empty()) CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
  co_return OkStatus();
}

Status Intake::Fill() {
  planner_.Forget(std::exchange(expired_, {}));
  while (!planner_.Full()) {
    ASSIGN_OR_RETURN(std::vector<EventRecord> records,
                     feed_.Poll(std::min(kRecordsAtOnce, stores_.config.batch_ops)));
    if (records.empty()) break;
    for (EventRecord& record : records)
      planner_.Add(ParseEvent(model_, parser_, std::move(record)));
  }
  return OkStatus();
}

Task<Status> Intake::PlanBatch() {
  // The planner remembers what later entries change, so a server may be anywhere from here on.
  const Position applied = committer_.Applied();
  const StandingTest in_step = [&](const Standing& standing) {
    return standing.position && standing.position->Covers(applied);
  };
  planner_.Begin(stores_.scope.Clock().Now(), committer_.AppliedEntries());
  for (std::vector<Read> reads = planner_.Advance(); !reads.empty(); reads = planner_.Advance()) {
    const Fetch fetch(model_, placement_, std::move(reads));
    CO_RETURN_IF_ERROR(co_await FetchFacts(stores_, fetch, in_step, planner_.Known()));
  }
  committer_.Submit(planner_.Finish());
  co_return OkStatus();
}

}  // namespace cellsync
