// What intake does in place of planning while PostgreSQL has its turn.
#include "daemon/pipeline/intake.h"

namespace cellsync {
namespace {

// How long other partitions go on, so that one turn serves several.
constexpr absl::Duration kHoldFor = absl::Milliseconds(20);
constexpr size_t kPagesInFlight = 3;
// Events that change more are taken for bulk work, whose rows nobody is about to read.
constexpr size_t kMostRowsToLoad = 2000;

// The turn's time is shared among its events.
void CountCalls(const HandOverRequest& request, const TurnEvents& done, absl::Duration took,
                CallCounts& counts) {
  auto verdict = done.verdicts.begin();
  for (const Handed& handed : std::span(request.events).first(done.taken)) {
    if (handed.event.record.marks_end) continue;
    if (!verdict->is_repeat)
      counts.Add(handed.event, verdict->fault, verdict->decider,
                 took / static_cast<int64_t>(done.taken));
    ++verdict;
  }
}

}  // namespace

Task<Status> Intake::AbsorbInherited(const Turn& turn) {
  // The planner got its sequences from PostgreSQL after that turn, and Redis did not.
  knows_redis_sequences_ = false;
  Task<Status> absorbing = Absorb(turn, std::nullopt);
  CO_RETURN_IF_ERROR(co_await absorbing);
  knows_redis_sequences_ = true;
  while (committer_.Applied() != committer_.Head() || flusher_.Stored() != committer_.Head())
    CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
  co_return OkStatus();
}

std::optional<Intake::TurnKind> Intake::DueTurn() {
  const HeldEvents& held = planner_.Held();
  const absl::Duration elapsed = stores_.scope.Clock().Elapsed();
  if (!held.Empty() && !held_since_) held_since_ = elapsed;
  // A turn would void the read.
  if (!turns_.CanBegin() || (cold_reads_.IsUnderWay() && !cold_reads_.IsSlow()))
    return std::nullopt;
  if (turns_.AreSessionsDue(!planner_.Idle() || !held.Empty())) return TurnKind::kSessions;
  if (!held_since_ || !held.IsDue(stores_.scope.Clock().Now())) return std::nullopt;
  if (planner_.Idle() || elapsed >= *held_since_ + kHoldFor) return TurnKind::kEvents;
  return std::nullopt;
}

Task<Status> Intake::TakeTurn(TurnKind kind) {
  const absl::Duration began = stores_.scope.Clock().Elapsed();
  is_in_turn_ = true;
  cold_reads_.NoteTurn();
  Task<Status> turn = kind == TurnKind::kSessions ? ServeSessions() : HandOver();
  const Status status = co_await turn;
  is_in_turn_ = false;
  progress_.Notify();
  Metrics& metrics = stores_.connectors.metrics;
  Metrics::TurnTimes& times =
      kind == TurnKind::kSessions ? metrics.turns_of_sessions : metrics.turns_of_events;
  times.count += status.ok() ? 1 : 0;
  times.took += stores_.scope.Clock().Elapsed() - began;
  if (!IsPostponed(status)) co_return status;
  WarnRarely(fmt::format("a turn has to wait: {}", Message(status)));
  co_return OkStatus();
}

Task<Status> Intake::ServeSessions() {
  CO_RETURN_IF_ERROR(co_await turns_.AwaitFlush());
  CO_ASSIGN_OR_RETURN(std::optional<Turn> turn, co_await turns_.ServeSessions());
  if (!turn) {
    committer_.Close();
    co_return OkStatus();
  }
  Task<Status> absorbing = Absorb(*std::move(turn), std::nullopt);
  const Status status = co_await absorbing;
  co_return status;
}

Task<Status> Intake::HandOver() {
  CO_RETURN_IF_ERROR(co_await turns_.AwaitFlush());
  Fill();
  HeldEvents& held = planner_.Held();
  HandOverRequest request{.events = held.BeginTurn(stores_.scope.Clock().Now()),
                          .topics = stores_.config.topics,
                          .cursors = planner_.Consumed(),
                          .sequences = planner_.Sequences(),
                          .call_limit = stores_.config.turn_limit};
  TurnEvents done;
  const Status status = co_await RunHeld(request, done);
  if (!status.ok() && !IsPostponed(status)) co_return status;

  for (const auto& [cause, count] : request.Causes(done.taken))
    stores_.connectors.metrics.handed_over[cause] += count;
  // An event brings the rows that it names into Redis, whoever decides it.
  for (const Handed& handed : std::span(request.events).first(done.taken)) {
    for (const Op& op : handed.event.ops) {
      const bool names_key =
          !op.address.unique && op.address.by_postgres == nullptr && !op.address.text.empty();
      if (names_key && op.verb != Op::Verb::kDelete) Wish(*op.table, op.address.text);
    }
  }
  if (!done.stall.empty())
    WarnRarely(fmt::format("an event that was handed over has to wait: {}", done.stall));
  const bool has_stalled =
      (!status.ok() || !done.stall.empty()) && done.taken < request.events.size();
  const auto to_read_again = planner_.Resume(held.EndTurn(
      std::move(request.events), done.taken, has_stalled, stores_.scope.Clock().Now()));
  for (const auto& [topic, partition] : to_read_again)
    feed_.Rewind(
        topic, partition,
        planner_.Consumed().at({.topic = stores_.config.topics[topic], .number = partition}));
  held_since_.reset();
  co_return status;
}

Task<Status> Intake::RunHeld(HandOverRequest& request, TurnEvents& done) {
  CO_RETURN_IF_ERROR(co_await CheckDoubtedSchema());
  sources_.Prepare();
  for (;;) {
    std::vector<Read> reads = planner_.FindRepeats(request.events);
    if (reads.empty()) break;
    CO_RETURN_IF_ERROR(co_await Learn(std::move(reads)));
  }
  const absl::Duration began = stores_.scope.Clock().Elapsed();
  CO_ASSIGN_OR_RETURN(HandedOver handed, co_await turns_.HandOver(request));
  CountCalls(request, handed.turn.events, stores_.scope.Clock().Elapsed() - began,
             stores_.connectors.metrics.calls);
  done = {.taken = handed.turn.events.taken, .stall = handed.turn.events.stall};
  if (handed.first_page.is_last && handed.first_page.changes.size() <= kMostRowsToLoad) {
    for (const Change& change : handed.first_page.changes) {
      if (change.after) Wish(model_.tables[change.table], change.key);
    }
  }
  Task<Status> absorbing = Absorb(std::move(handed.turn), std::move(handed.first_page));
  const Status status = co_await absorbing;
  co_return status;
}

Task<Status> Intake::Absorb(Turn turn, std::optional<InboxPage> page) {
  for (;; page.reset()) {
    if (!page) {
      const std::vector<int64_t> known =
          knows_redis_sequences_ ? planner_.Sequences() : std::vector<int64_t>();
      CO_ASSIGN_OR_RETURN(page, co_await turns_.ReadInbox(turn, known));
    }
    while (committer_.IsFull() || committer_.InFlight() >= kPagesInFlight)
      CO_RETURN_IF_ERROR(co_await Pause(progress_));
    BeginEntry();
    for (;;) {
      std::vector<Read> reads = planner_.Absorb(turn, *page);
      if (reads.empty()) break;
      CO_RETURN_IF_ERROR(co_await Learn(std::move(reads)));
    }
    CO_RETURN_IF_ERROR(co_await GiveWay());
    Task<Status> submitting = Submit(planner_.Finish().value_or(Entry()));
    CO_RETURN_IF_ERROR(co_await submitting);
    committer_.Append();
    if (page->is_last || committer_.IsClosed()) co_return OkStatus();
    turn.absorbed_through = page->through;
  }
}

}  // namespace cellsync
