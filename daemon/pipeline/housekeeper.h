// What an active daemon does by the clock: it looks for surprises, and clears out what has expired.
// It also fetches the outcomes that repeats are owed.
#pragma once

#include <deque>

#include "daemon/pipeline/absences.h"
#include "daemon/pipeline/intake.h"
#include "daemon/pipeline/schema_watch.h"

namespace cellsync {

class Housekeeper : public Pinned {
 public:
  Housekeeper(Stores& stores, const Installation& installation, Database& database, EventFeed& feed,
              Intake& intake, const Committer& committer, Flusher& flusher,
              SchemaWatch& schema_watch, const Absences& absences)
      : stores_(stores),
        installation_(installation),
        database_(database),
        feed_(feed),
        intake_(intake),
        committer_(committer),
        flusher_(flusher),
        schema_watch_(schema_watch),
        absences_(absences),
        heard_kafka_at_(stores.scope.Clock().Elapsed()) {}

  void Start();
  // The offsets not yet decided, as of the last look at the topics.
  std::map<Partition, int64_t> Lag() const { return OffsetsBehind(intake_.Consumed(), ends_); }

 private:
  using Chore = Task<Status> (Housekeeper::*)();

  // Where the topics ended at some time.
  struct Sighting {
    absl::Time time;
    Cursors ends;
  };

  Task<Status> Repeat(absl::Duration interval, Chore chore);
  Task<Status> WatchFollower(Follower& follower);
  Task<Status> CheckPostgres();
  Task<Status> CheckSchema() { return schema_watch_.Check(database_); }
  Task<Status> CheckTopics();
  Task<Status> CheckKafkaAnswers();
  Task<Status> CheckTopicSettings();
  Task<Status> AnswerRepeats();
  Task<Status> ForgetIds();
  Task<Status> TrimJournal();
  Task<Status> DropRejected();
  Task<Status> RetryParked();

  Stores& stores_;
  const Installation& installation_;
  Database& database_;
  EventFeed& feed_;
  Intake& intake_;
  const Committer& committer_;
  Flusher& flusher_;
  SchemaWatch& schema_watch_;
  const Absences& absences_;
  absl::Duration heard_kafka_at_;
  Cursors ends_;
  std::deque<Sighting> sightings_;
  // Every event published before this has been decided.
  absl::Time horizon_ = absl::InfinitePast();
  uint64_t forgotten_through_ = 0;
  int64_t trimmed_to_ = 0;
};

}  // namespace cellsync
