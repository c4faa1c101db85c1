#include "daemon/pipeline/intake.h"

#include <utility>

#include "core/events/parse.h"
#include "daemon/stores/fetching.h"

namespace cellsync {
namespace {

// After so long at work, it lets the loop do other things.
constexpr absl::Duration kTimeSlice = absl::Milliseconds(10);
// Entries between plan and apply. Under load there must be enough for Redis to work on until the
// next ones have been fetched and appended.
constexpr size_t kInFlight = 3;
constexpr size_t kInFlightUnderLoad = 12;
constexpr size_t kMaxInFlight = 16;

// The broker takes a connection's appends one by one, so a small entry gains nothing by queueing
// behind another. It waits here instead, where later events can still join it.
size_t MostInFlight(const Planner& planner) {
  if (planner.Full() && planner.HasWholeBatch()) return kInFlightUnderLoad;
  // A few large events fill the planner too, and their entries are too large to hold many of.
  return planner.Full() || planner.HasWholeBatch() ? kInFlight : 1;
}

}  // namespace

Intake::Intake(Stores& stores, const Installation& installation, SessionRules session,
               const Placement& placement, std::vector<int64_t> sequences, EventFeed& feed,
               Committer& committer, Signal& progress)
    : stores_(stores),
      model_(installation.model),
      placement_(placement),
      feed_(feed),
      committer_(committer),
      progress_(progress),
      planner_(model_,
               {.topics = stores.config.topics,

                .cache_bytes = stores.config.cache_bytes,
                .batch_ops = stores.config.batch_ops,
                .session = session,
                .random = [&clock = stores.scope.Clock()] { return clock.Random(); }},
               {.seq = installation.stored.seq,
                .cursors = installation.stored.cursors,
                .sequences = std::move(sequences)}) {}

Task<Status> Intake::Run() {
  for (;;) {
    while (committer_.IsClosed() || committer_.IsFull())
      CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
    if (move_) {
      CO_RETURN_IF_ERROR(co_await PlanMove());
      continue;
    }
    gave_way_at_ = stores_.scope.Clock().Elapsed();
    Fill();
    if (planner_.Idle()) {
      CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(feed_.Arrivals()));
      continue;
    }
    if (committer_.InFlight() >= MostInFlight(planner_)) {
      CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
      continue;
    }
    CO_RETURN_IF_ERROR(co_await PlanBatches());
    CO_RETURN_IF_ERROR(co_await GiveWay());
  }
}

Task<Status> Intake::GiveWay() {
  if (stores_.scope.Clock().Elapsed() - gave_way_at_ <= kTimeSlice) co_return OkStatus();
  CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(absl::ZeroDuration()));
  gave_way_at_ = stores_.scope.Clock().Elapsed();
  co_return OkStatus();
}

// These entries share a fetch and an append. Between them, the loop keeps the servers at work.
Task<Status> Intake::PlanBatches() {
  CO_RETURN_IF_ERROR(co_await PlanBatch());
  while (planner_.HasWholeBatch() && committer_.InFlight() < kMaxInFlight && !committer_.IsFull()) {
    CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(absl::ZeroDuration()));
    CO_RETURN_IF_ERROR(co_await PlanBatch());
  }
  CO_RETURN_IF_ERROR(co_await GiveWay());
  committer_.Append();
  co_return OkStatus();
}

Task<Status> Intake::Forget(std::vector<Remembered> expired) {
  const size_t count = expired.size();
  planner_.Forget(std::move(expired));
  feed_.Arrivals().Notify();
  while (planner_.LeftToForget() > count)
    CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
  co_return OkStatus();
}

// One at a time, since an event can be a thousand times its record's size once it is read.
void Intake::Fill() {
  while (!planner_.Full()) {
    std::optional<EventRecord> record = feed_.Next();
    if (!record) return;
    const auto* allowed = stores_.config.TablesOf(stores_.config.topics[record->topic]);
    planner_.Add(ParseEvent(model_, parser_, *std::move(record), allowed));
  }
}

Task<StatusOr<size_t>> Intake::MoveBucket(size_t bucket, std::string cell) {
  move_ = {.bucket = bucket, .from = placement_.AllBuckets()[bucket], .to = std::move(cell)};
  feed_.Arrivals().Notify();
  while (move_) CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
  co_return rows_moved_;
}

Task<Status> Intake::Learn(std::vector<Read> reads) {
  // The planner remembers what later entries change, so a server may be anywhere from there on.
  const StandingTest in_step = [this](const Standing& standing) {
    return standing.position && standing.position->Covers(planned_at_);
  };
  const Fetch fetch(model_, placement_, std::move(reads));
  const Status status = co_await FetchFacts(stores_, fetch, in_step, planner_.Known());
  co_return status;
}

Task<Status> Intake::PlanBatch() {
  CO_RETURN_IF_ERROR(co_await GiveWay());
  planned_at_ = committer_.Applied();
  planner_.Begin(stores_.scope.Clock().Now(), committer_.AppliedEntries());
  for (std::vector<Read> reads = planner_.Advance(); !reads.empty(); reads = planner_.Advance()) {
    CO_RETURN_IF_ERROR(co_await Learn(std::move(reads)));
  }
  CO_RETURN_IF_ERROR(co_await GiveWay());
  Entry entry = planner_.Finish();
  for (const Change& change : entry.changes) {
    if (noted_ == nullptr || change.before || model_.tables[change.table].on_common) continue;
    const auto rows = noted_->find(BucketOf(model_.tables[change.table], change.key));
    if (rows != noted_->end()) rows->second.emplace(change.table, change.key);
  }
  committer_.Submit(std::move(entry));
  co_return OkStatus();
}

Task<Status> Intake::PlanMove() {
  std::vector<Change> rows;
  for (const auto& [table, key] : noted_->at(move_->bucket))
    rows.push_back({.table = table, .key = key});
  planned_at_ = committer_.Applied();
  planner_.Begin(stores_.scope.Clock().Now(), committer_.AppliedEntries());
  for (std::vector<Read> reads = planner_.Gather(rows); !reads.empty();
       reads = planner_.Gather(rows)) {
    CO_RETURN_IF_ERROR(co_await Learn(std::move(reads)));
  }
  rows_moved_ = rows.size();
  Entry entry = planner_.Finish();
  entry.move = move_;
  entry.moved_rows = std::move(rows);
  committer_.Submit(std::move(entry));
  committer_.Append();
  // Until every server has it, a read could look for a row in the wrong cell.
  while (committer_.Applied() != committer_.Head())
    CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
  move_.reset();
  progress_.Notify();
  co_return OkStatus();
}

}  // namespace cellsync
