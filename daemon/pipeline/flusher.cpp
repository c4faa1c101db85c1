#include "daemon/pipeline/flusher.h"
#include "core/model/prefetch.h"

namespace cellsync {

namespace {

// A steady stream of events has shorter gaps than this.
constexpr absl::Duration kQuiet = absl::Milliseconds(10);
// `rebalance` reads its progress from PostgreSQL, and a repeat's answer comes through it.
constexpr absl::Duration kIntervalForMoves = absl::Seconds(1);
constexpr absl::Duration kIntervalForRepeats = absl::Milliseconds(100);

constexpr absl::Duration kIntervalForReaders = absl::Milliseconds(20);

}  // namespace

void Flusher::Add(const Step& step) {
  const bool was_clean = dirty_.Empty();
  if (was_clean) dirty_since_ = stores_.scope.Clock().Elapsed();
  dirty_.Add(step);
  due_changed_.Notify();
}

void Flusher::SetIdle(bool is_idle) {
  if (is_idle == idle_since_.has_value()) return;
  idle_since_ = is_idle ? std::optional(stores_.scope.Clock().Elapsed()) : std::nullopt;
  if (is_idle) due_changed_.Notify();
}

void Flusher::Hurry() {
  hurried_ = true;
  due_changed_.Notify();
}

void Flusher::HurryTo(const Position& position) {
  hurried_to_ = std::max(hurried_to_, position.offset);
  due_changed_.Notify();
}

void Flusher::Observe(Vitals& vitals) const {
  vitals.dirty_rows = dirty_.Rows() + storing_.rows;
  vitals.dirty_bytes = Bytes();
  if (storing_.since || !dirty_.Empty())
    vitals.dirty_age = stores_.scope.Clock().Elapsed() - storing_.since.value_or(dirty_since_);
}

// Counted from the oldest change, so a row that never rests still goes out on time. At half the
// limit it starts early, and intake goes on in the other half.
absl::Duration Flusher::UntilDue() const {
  if (dirty_.Empty()) return absl::InfiniteDuration();
  if (hurried_ || dirty_.HasEnded() || dirty_.Bytes() >= stores_.config.dirty_bytes / 2)
    return absl::ZeroDuration();
  // The next turn needs either, and `sync` waits for an absorbed one.
  if (dirty_.HasAbsorbed() ||
      (stored_.offset < hurried_to_ && dirty_.Reached().offset >= hurried_to_))
    return absl::ZeroDuration();
  const Config& config = stores_.config;
  absl::Duration due = dirty_since_ + config.flush_interval;
  if (readers_wait_) due = std::min(due, dirty_since_ + kIntervalForReaders);
  if (dirty_.HasMoves()) due = std::min(due, dirty_since_ + kIntervalForMoves);
  if (dirty_.HasRepeats()) due = std::min(due, dirty_since_ + kIntervalForRepeats);
  if (idle_since_ && config.idle_flushes_per_second > 0) {
    const absl::Duration allowed =
        last_began_ + (absl::Seconds(1) / config.idle_flushes_per_second);
    due = std::min(due, std::max(*idle_since_ + kQuiet, allowed));
  }
  return due - stores_.scope.Clock().Elapsed();
}

Task<Status> Flusher::Run() {
  for (;;) {
    while (UntilDue() > absl::ZeroDuration())
      CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(due_changed_, UntilDue()));
    Flush flush = dirty_.Take();
    storing_ = {.rows = flush.rows, .bytes = flush.bytes, .since = dirty_since_};
    last_began_ = stores_.scope.Clock().Elapsed();
    CO_RETURN_IF_ERROR(co_await Persist(stores_.scope, [&] { return Attempt(flush); }));
    Metrics& metrics = stores_.connectors.metrics;
    metrics.flush_seconds.Observe(
        absl::ToDoubleSeconds(stores_.scope.Clock().Elapsed() - last_began_));
    metrics.changes_flushed += flush.changes;
    metrics.rows_flushed += std::exchange(storing_, {}).rows;
    stored_ = flush.to;
    membership_.Commit(flush.cursors);
    if (flush.HasRepeats()) ++flushes_with_repeats_;
    flushed_.Notify();
    progress_.Notify();
    ReleaseRows(flush.writes);
  }
}

Task<Status> Flusher::Attempt(const Flush& flush) {
  const Status status = co_await stores_.database->Store(model_, flush);
  is_failing_ = !status.ok();
  if (is_failing_) {
    ++failures_;
    ++stores_.connectors.metrics.flush_failures;
    last_failure_ = status;
  }
  progress_.Notify();
  // The tables may have been altered. If so the next term says how, and otherwise it meets this
  // again.
  co_return IsUnsafe(status) ? Surprise("{}", Message(status)) : status;
}

}  // namespace cellsync
