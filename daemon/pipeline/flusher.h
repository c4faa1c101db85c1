// The write-behind: holds committed entries as dirty state, and stores them in PostgreSQL.
#pragma once

#include "core/flush/dirty.h"
#include "daemon/stores/stores.h"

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
        stored_(installation.stored.position) {}

  Task<Status> Run();
  void Add(const Step& step);
  // From now on nothing waits for the flush interval.
  void Hurry();

  size_t Bytes() const { return dirty_.Bytes() + storing_.bytes; }
  const Position& Stored() const { return stored_; }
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
  Storing storing_;
  absl::Duration dirty_since_;
  bool hurried_ = false;
  uint64_t failures_ = 0;
  Status last_failure_;
  Signal due_changed_;
};

}  // namespace cellsync
