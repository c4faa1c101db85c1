#include "daemon/pipeline/fact_sources.h"

#include "daemon/stores/fetching.h"

namespace cellsync {
namespace {

// After so long it looks whether a cell is back.
constexpr absl::Duration kPause = absl::Milliseconds(100);

}  // namespace

uint64_t FactSources::Prepare() {
  planned_at_ = committer_.Applied();
  id_counts_ = committer_.PossibleIdCounts();
  for (; !unflushed_.empty() && unflushed_.front() <= flusher_.Stored().offset;
       unflushed_.pop_front())
    ++flushed_entries_;
  const bool asks_postgres = !stores_.out.empty() || model_.stage != Stage::kWhole;
  const bool awaits_flush = asks_postgres && flushed_entries_ < committer_.AppliedEntries();
  const Position& forgotten = awaits_flush ? flusher_.Stored() : planned_at_;
  if (forgotten.Covers(settled_)) settled_ = forgotten;
  return awaits_flush ? flushed_entries_ : committer_.AppliedEntries();
}

void FactSources::NoteSubmitted(const Entry& entry) {
  unflushed_.push_back(committer_.Head().offset);
  // The planner does not keep what a turn did to cold rows, and a failover can undo that unseen.
  if (entry.absorbed && entry.absorbed->is_last) settled_ = committer_.Head();
}

Task<Status> FactSources::Learn(std::vector<Read> reads, Facts& facts, ParsedFeed* idle_work) {
  std::vector<Read> of_postgres;
  if (!stores_.out.empty() || model_.stage != Stage::kWhole) {
    const auto rest = std::ranges::stable_partition(reads, [this](const Read& read) {
      return !NeedsPostgres(model_, placement_, stores_.out, read.id);
    });
    std::ranges::move(rest, std::back_inserter(of_postgres));
    reads.erase(rest.begin(), rest.end());
  }
  Runtime& clock = stores_.scope.Clock();
  const Future<Status> from_redis = Start(clock, LearnFromRedis(std::move(reads), facts));
  const Future<Status> from_postgres =
      Start(clock, LearnFromPostgres(std::move(of_postgres), facts));
  Status status;
  if (idle_work != nullptr)
    status = co_await idle_work->ParseAhead(from_postgres.IsSet() ? from_redis : from_postgres);
  const Status of_redis = co_await from_redis;
  const Status of_other = co_await from_postgres;
  status.Update(of_redis);
  status.Update(of_other);
  co_return status;
}

Task<Status> FactSources::LearnFromRedis(std::vector<Read> reads, Facts& facts) {
  if (reads.empty()) co_return OkStatus();
  const auto round =
      std::make_shared<Round>(stores_, Fetch(model_, placement_, std::move(reads), id_counts_));
  const uint64_t outages = committer_.Outages();
  Round::Send(round, answered_);
  while (!round->IsAnswered() && committer_.Outages() == outages)
    CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(answered_));
  if (committer_.Outages() != outages) {
    for (const Read& read : round->Reads()) facts.Forget(read);
    co_return OkStatus();
  }
  // The planner remembers what later entries change, so a server may be anywhere from there on.
  const StandingTest in_step = [this](const Standing& standing) {
    return standing.position && standing.position->Covers(planned_at_);
  };
  const Status status = co_await round->Teach(in_step, facts);
  co_return status;
}

Task<Status> FactSources::LearnFromPostgres(std::vector<Read> reads, Facts& facts) {
  if (reads.empty()) co_return OkStatus();
  CO_ASSIGN_OR_RETURN(const bool is_settled, co_await AwaitSettled());
  StatusOr<StoredFacts> stored = Unavailable("PostgreSQL is behind");
  if (is_settled) stored = co_await database_->ReadFacts(model_, reads);
  if (!stored.ok()) {
    for (const Read& read : reads) facts.Forget(read);
    if (is_settled) CO_RETURN_IF_ERROR(co_await Excuse(stored.status()));
    co_return OkStatus();
  }
  if (!stored->position.Covers(settled_)) co_return Surprise("PostgreSQL is not where it was");
  for (size_t i = 0; i < reads.size(); ++i)
    Teach(model_, reads[i], std::move(stored->facts[i]), facts);
  co_return OkStatus();
}

Task<StatusOr<std::vector<PackedRow>>> FactSources::Walk(RowWalk& walk) {
  CO_ASSIGN_OR_RETURN(const bool is_settled, co_await AwaitSettled());
  if (!is_settled) co_return std::vector<PackedRow>();
  auto walked = co_await database_->Walk(model_, walk);
  if (!walked.ok()) {
    CO_RETURN_IF_ERROR(co_await Excuse(walked.status()));
    co_return std::vector<PackedRow>();
  }
  if (!walked->position.Covers(settled_)) co_return Surprise("PostgreSQL is not where it was");
  walk = std::move(walked->next);
  co_return std::move(walked->rows);
}

Task<StatusOr<bool>> FactSources::AwaitSettled() {
  committer_.Append();
  Runtime& clock = stores_.scope.Clock();
  const absl::Duration deadline = clock.Elapsed() + kPause;
  while (!flusher_.Stored().Covers(settled_)) {
    flusher_.HurryTo(settled_);
    if (clock.Elapsed() >= deadline) co_return false;
    CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_, deadline - clock.Elapsed()));
  }
  co_return true;
}

Task<Status> FactSources::Excuse(const Status& failure) {
  if (!absl::IsUnavailable(failure)) co_return failure;
  WarnRarely(fmt::format("{}; trying again", Message(failure)));
  const Status slept = co_await stores_.scope.Sleep(kPause);
  co_return slept;
}

}  // namespace cellsync
