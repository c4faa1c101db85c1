// The write-behind: holds committed entries as dirty state, and stores them in PostgreSQL.
#pragma once

#include "core/flush/dirty.h"
#include "daemon/stores/installation.h"

namespace cellsync {

class Flusher : public Pinned {
 public:
  // `progress` is notified after each attempt.
  Flusher(Stores& stores, const Installation& installation, Membership& membership,
          Signal& progress)
      : stores_(stores),
        model_(installation.model),
        membership_(membership),
        progress_(progress),
        dirty_(installation.model, installation.stored.position, stores.config.most_churn),
        stored_(installation.stored.position),
        readers_wait_(std::ranges::any_of(model_.tables, &Table::has_unbuilt_values)) {}

  Task<Status> Run();
  void Add(const Step& step);
  // Whether intake has run out of events. Then there is nothing to gain by waiting.
  void SetIdle(bool is_idle);
  // From now on nothing waits for the flush interval.
  void Hurry();
  // Nothing up to this position does.
  void HurryTo(const Position& position);

  // Notified when Stored() has moved.
  Signal& Flushed() { return flushed_; }
  uint64_t FlushesWithRepeats() const { return flushes_with_repeats_; }

  size_t Bytes() const { return dirty_.Bytes() + storing_.bytes; }
  const Position& Stored() const { return stored_; }
  bool IsFailing() const { return is_failing_; }
  uint64_t Failures() const { return failures_; }
  const Status& LastFailure() const { return last_failure_; }
  void Observe(Vitals& vitals) const;

 private:
  // The dirty state that is on its way to PostgreSQL.
  struct Storing {
    size_t rows = 0;
    size_t bytes = 0;
    std::optional<absl::Duration> since{};
  };

  absl::Duration UntilDue() const;
  Task<Status> Attempt(const Flush& flush);

  Stores& stores_;
  const Model& model_;
  Membership& membership_;
  Signal& progress_;
  Dirty dirty_;
  Position stored_;
  const bool readers_wait_;  // They get such a table's rows from PostgreSQL.
  Storing storing_;
  absl::Duration dirty_since_;
  absl::Duration last_began_ = -absl::InfiniteDuration();
  std::optional<absl::Duration> idle_since_;
  uint64_t flushes_with_repeats_ = 0;
  Signal flushed_;
  bool hurried_ = false;
  int64_t hurried_to_ = -1;
  bool is_failing_ = false;
  uint64_t failures_ = 0;
  Status last_failure_;
  Signal due_changed_;
};

}  // namespace cellsync
