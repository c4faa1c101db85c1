// Gives PostgreSQL its turns. The caller plans nothing from AwaitFlush until the turn is absorbed.
#pragma once

#include "daemon/pipeline/committer.h"
#include "daemon/pipeline/flusher.h"
#include "daemon/pipeline/schema_watch.h"

namespace cellsync {

class Turns : public Pinned {
 public:
  Turns(Stores& stores, const Model& model, std::unique_ptr<Database> database,
        std::vector<int64_t> sequences, Committer& committer, Flusher& flusher,
        SchemaWatch& schema_watch, Signal& progress)
      : stores_(stores),
        model_(model),
        database_(std::move(database)),
        committer_(committer),
        flusher_(flusher),
        schema_watch_(schema_watch),
        progress_(progress),
        unset_sequences_(std::move(sequences)) {}

  // Looks for sessions that ask, and so also learns whether PostgreSQL answers. It calls
  // `on_look` after each look.
  Task<Status> Watch(std::function<void()> on_look);
  // Whether there is reason to think that a turn could be had without a wait.
  bool CanBegin() const;
  Task<Status> CheckSchema() { return schema_watch_.Check(*database_); }
  bool IsPostgresOut() const;
  // `has_events` says whether that would hold any up.
  bool AreSessionsDue(bool has_events) const;

  // Postponed if PostgreSQL does not get to the head soon. Planning may then go on.
  Task<Status> AwaitFlush();
  // Postponed if it is certain that no event has run.
  Task<StatusOr<HandedOver>> HandOver(HandOverRequest& request);
  // Nullopt if the daemon is stopping, and has left the turn open.
  Task<StatusOr<std::optional<Turn>>> ServeSessions();
  Task<StatusOr<InboxPage>> ReadInbox(const Turn& turn, const std::vector<int64_t>& sequences);

  // For a daemon that stops: no turn begins any more.
  void Stop() { is_stopping_ = true; }
  // After its last flush, so that sessions can write while no daemon runs.
  Task<Status> LeaveOpen();

  void Observe(Vitals& vitals) const { vitals.visitors = visitors_; }

 private:
  TurnStart NewStart() const;
  // A look that has waited behind a turn's own work says nothing against PostgreSQL.
  void NoteAnswer() {
    if (looking_since_) looking_since_ = Elapsed();
  }
  absl::Duration Elapsed() const { return stores_.scope.Clock().Elapsed(); }

  Stores& stores_;
  const Model& model_;
  const std::unique_ptr<Database> database_;
  Committer& committer_;
  Flusher& flusher_;
  SchemaWatch& schema_watch_;
  Signal& progress_;

  std::vector<Visitor> visitors_;
  std::optional<absl::Duration> looking_since_;
  bool has_answered_ = true;  // At the last look.
  absl::Duration sessions_served_at_ = -absl::InfiniteDuration();
  absl::Duration events_have_until_;
  // A flush that was not waited for to its end: where PostgreSQL was, and how long it is given
  // next.
  std::optional<Position> slow_flush_from_;
  absl::Duration flush_patience_ = absl::Seconds(1);
  // As the term found them, until a turn has set them. Rows that were loaded with their ids can
  // leave a sequence behind; from then on each flush keeps it in step.
  std::vector<int64_t> unset_sequences_;
  std::optional<uint64_t> left_open_;
  bool is_stopping_ = false;
};

}  // namespace cellsync
