#include "daemon/pipeline/intake.h"

#include <utility>

#include "core/model/prefetch.h"
#include "core/plan/residence.h"
#include "core/redis/growth.h"

namespace cellsync {
namespace {

// After so long at work, it lets the loop do other things.
constexpr absl::Duration kTimeSlice = absl::Milliseconds(2);
// Entries between plan and apply. Under load there must be enough for Redis to work on until the
// next ones have been fetched and appended.
constexpr size_t kInFlight = 3;
constexpr size_t kInFlightUnderLoad = 24;
// Entries of one part each go to the journal together, to share the broker's sync.
constexpr size_t kEntriesInAppend = 6;
// As dirty state, a small row takes three times its bytes. An entry is a quarter of that at most.
constexpr size_t kDirtyLimitInBatches = 12;

// With the default cache, few families share a stamp with one that has just changed.
size_t StampsFor(const Config& config, const Model& model) {
  return model.HasColdRows() ? std::clamp<size_t>(config.cache_bytes / 256, 4096, size_t{1} << 20U)
                             : 1;
}

}  // namespace

Intake::Intake(Stores& stores, const Installation& installation, SessionRules session,
               const Placement& placement, std::vector<int64_t> sequences, EventFeed& feed,
               Committer& committer, Flusher& flusher, Turns& turns, ColdReads& cold_reads,
               MemoryWatch& memory, FactSources& sources, Signal& progress)
    : stores_(stores),
      model_(installation.model),
      placement_(placement),
      feed_(stores, model_, feed),
      committer_(committer),
      flusher_(flusher),
      turns_(turns),
      cold_reads_(cold_reads),
      memory_(memory),
      sources_(sources),
      progress_(progress),
      planner_(model_,
               {.topics = stores.config.topics,
                .cache_bytes = stores.config.cache_bytes,
                .batch_ops = stores.config.batch_ops,
                .batch_bytes = std::min(Planner::kMostBatchBytes,
                                        stores.config.dirty_bytes / kDirtyLimitInBatches),
                .session = session,
                .random = [&clock = stores.scope.Clock()] { return clock.Random(); },
                .held_limits = stores.config.held_limits,
                .call_counts = &stores.connectors.metrics.calls,
                .stopwatch = [&clock = stores.scope.Clock()] { return clock.Elapsed(); },
                .placement = &placement},
               {.seq = installation.stored.seq,
                .cursors = installation.stored.cursors,
                .sequences = std::move(sequences)}),
      has_cold_rows_(model_.HasColdRows()),
      stamps_(model_, StampsFor(stores.config, model_)) {}

Task<Status> Intake::Run() {
  for (;;) {
    while (committer_.IsClosed() || committer_.IsFull())
      CO_RETURN_IF_ERROR(co_await Pause(progress_));
    if (has_cold_rows_) {
      CO_ASSIGN_OR_RETURN(const bool has_served, co_await ServeColdRows());
      if (has_served) continue;
    }
    if (build_step_ && committer_.InFlight() < kInFlightUnderLoad) {
      CO_RETURN_IF_ERROR(co_await PlanBuild(*build_step_, build_walk_));
      build_step_.reset();
      progress_.Notify();
    }
    if (move_ && stores_.out.empty() && !cold_reads_.IsUnderWay() && ColdRowsOfMove().empty()) {
      const ColdAnswer none;
      CO_RETURN_IF_ERROR(co_await PlanMove(none));
      continue;
    }
    if (!planner_.HasWholePart()) Fill();
    if (const std::optional<TurnKind> kind = DueTurn()) {
      CO_RETURN_IF_ERROR(co_await TakeTurn(*kind));
      continue;
    }
    if (has_cold_rows_) AskForColdRows();
    const bool is_idle = planner_.Idle() && committer_.Uncommitted() == 0;
    flusher_.SetIdle(is_idle);
    if (planner_.Idle() || !HasRoom()) {
      Signal& awaited = is_idle && !build_step_ ? feed_.Arrivals() : progress_;
      CO_RETURN_IF_ERROR(co_await Pause(awaited));
      continue;
    }
    CO_RETURN_IF_ERROR(co_await PlanEntry());
    CO_RETURN_IF_ERROR(co_await GiveWay());
  }
}

// The broker takes a connection's appends one by one, so a small entry gains nothing by queueing
// behind another. It waits here instead, where later events can still join it.
bool Intake::HasRoom() const {
  if (LacksRoomInRedis()) return false;
  if (planner_.HasWholePart()) return committer_.InFlight() < kInFlightUnderLoad;
  // A few large events fill the planner too, and their entries are too large to hold many of.
  return committer_.InFlight() < kInFlight && (planner_.Full() || committer_.Uncommitted() == 0);
}

Task<Status> Intake::Pause(Signal& signal) {
  committer_.Append();
  CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(signal));
  gave_way_at_ = stores_.scope.Clock().Elapsed();
  co_return OkStatus();
}

void Intake::Wake() {
  feed_.Arrivals().Notify();
  progress_.Notify();
  sources_.Wake();
}

Task<Status> Intake::GiveWay() {
  if (stores_.scope.Clock().Elapsed() - gave_way_at_ <= kTimeSlice) co_return OkStatus();
  CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(absl::ZeroDuration()));
  gave_way_at_ = stores_.scope.Clock().Elapsed();
  co_return OkStatus();
}

Task<Status> Intake::Forget(std::vector<Remembered> expired) {
  const size_t count = expired.size();
  planner_.Ids().Forget(std::move(expired));
  feed_.Arrivals().Notify();
  while (planner_.Ids().LeftToForget() > count)
    CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
  co_return OkStatus();
}

Task<Status> Intake::Answer(std::vector<Remembered> owed) {
  planner_.Ids().Answer(std::move(owed));
  feed_.Arrivals().Notify();
  while (planner_.Ids().LeftToAnswer() > 0)
    CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
  // The entry that has them may still be growing.
  const uint64_t entry = entries_begun_;
  while (entries_submitted_ < std::min(entry, entries_begun_))
    CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
  co_return OkStatus();
}

void Intake::Fill() {
  HeldEvents& held = planner_.Held();
  const bool is_stuck = turns_.IsPostgresOut() || !held.IsDue(stores_.scope.Clock().Now());
  if (held.IsFull() && is_stuck) held.ShedLongest();
  if (planner_.AwaitingRows().IsFull() && cold_reads_.IsSlow())
    planner_.AwaitingRows().ShedLongest();
  while (!planner_.Full()) {
    std::optional<Event> event = feed_.Next();
    if (!event) return;
    planner_.Add(*std::move(event));
  }
}

// An application may use a new column the moment that its migration has committed.
Task<Status> Intake::CheckDoubtedSchema() {
  if (!feed_.TakeDoubtOfSchema() || turns_.IsPostgresOut()) co_return OkStatus();
  const Status status = co_await turns_.CheckSchema();
  co_return absl::IsUnavailable(status) ? OkStatus() : status;
}

Task<Status> Intake::Learn(std::vector<Read> reads) {
  CO_RETURN_IF_ERROR(co_await sources_.Learn(std::move(reads), planner_.Known(),
                                             planner_.HasWholePart() ? &feed_ : nullptr));
  gave_way_at_ = stores_.scope.Clock().Elapsed();
  co_return OkStatus();
}

void Intake::BeginEntry() {
  ++entries_begun_;
  constexpr size_t kLeastBytes = 4096;
  const size_t room = has_cold_rows_ ? memory_.Room() : SIZE_MAX;
  planner_.Begin(sources_.Prepare(), committer_.PartWeight(),
                 std::max(room / kRedisBytesForOne, kLeastBytes));
}

std::optional<Entry> Intake::FinishEntry() {
  std::optional<Entry> entry = planner_.Finish();
  if (!entry) --entries_begun_;
  return entry;
}

void Intake::AbandonEntry() {
  planner_.Abandon();
  --entries_begun_;
}

// An entry grows for as long as events come faster than they are decided.
Task<Status> Intake::PlanEntry() {
  BeginEntry();
  CO_RETURN_IF_ERROR(co_await DecideWaiting());
  while (planner_.CanGrow() && !committer_.IsClosed() && !turns_.AreSessionsDue(true) &&
         !cold_reads_.HasAnswer() && planner_.AwaitingRows().Empty()) {
    CO_RETURN_IF_ERROR(co_await GiveWay());
    Fill();
    if (!planner_.HasWholePart()) break;
    // Those before must not wait for it.
    committer_.Append();
    CO_RETURN_IF_ERROR(co_await DecideWaiting());
  }
  CO_RETURN_IF_ERROR(co_await GiveWay());
  CO_RETURN_IF_ERROR(co_await CheckDoubtedSchema());
  std::optional<Entry> entry = FinishEntry();
  if (!entry) co_return OkStatus();
  const bool has_parts = entry->parts > 1;
  CO_RETURN_IF_ERROR(co_await Submit(*std::move(entry)));
  const bool another_follows = !has_parts && planner_.HasWholePart();
  if (!another_follows || committer_.Unsent() >= kEntriesInAppend) committer_.Append();
  co_return OkStatus();
}

Task<Status> Intake::DecideWaiting() {
  planner_.SetTime(stores_.scope.Clock().Now());
  for (;;) {
    std::vector<Read> reads = planner_.Advance();
    if (reads.empty()) co_return OkStatus();
    CO_RETURN_IF_ERROR(co_await Learn(std::move(reads)));
  }
}

// Inserts are noted when the head moves, so the mover finds each row one way or the other.
Task<Status> Intake::Submit(Entry entry) {
  const std::shared_ptr<const Entry> shared(new Entry(std::move(entry)), [](Entry* done) {
    ReleaseRows(done->changes);
    delete done;
  });
  CO_RETURN_IF_ERROR(co_await committer_.Submit(shared));
  sources_.NoteSubmitted(*shared);
  NoteInsertsOf(*shared);
  if (has_cold_rows_) {
    stamps_.Note(*shared, committer_.Head().offset);
    memory_.NoteSubmitted(*shared, committer_.Head().offset);
    if (shared->absorbed) cold_reads_.NoteAbsorbed(committer_.Head());
  }
  ++entries_submitted_;
  co_return OkStatus();
}

}  // namespace cellsync
