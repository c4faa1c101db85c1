// Puts out the cells that have fallen silent, brings them back, and then shows the outcomes that
// were withheld for them.
#pragma once

#include "daemon/pipeline/intake.h"
#include "daemon/recovery/catch_up.h"

namespace cellsync {

class Absences : public Pinned {
 public:
  Absences(Stores& stores, const Installation& installation, Database& database, Intake& intake,
           Committer& committer, Flusher& flusher, SchemaWatch& schema_watch, Signal& progress)
      : stores_(stores),
        installation_(installation),
        database_(database),
        intake_(intake),
        committer_(committer),
        flusher_(flusher),
        schema_watch_(schema_watch),
        progress_(progress) {}

  void Start();
  // While it is, the journal must not be trimmed.
  bool IsCatchingUp() const { return catching_up_ > 0; }

 private:
  Task<Status> WatchForSilence();
  Task<Status> Tend(Follower& follower);
  Task<Status> BringBack(Follower& follower);
  Task<StatusOr<Position>> MakeSound(Follower& follower, const Standing& standing);
  Task<Status> CatchUpTo(int64_t offset, std::vector<Lagging>& one);
  Task<Status> ShowWithheld();
  Task<Status> ShowOutcomesOf(CellSet cells, uint64_t outages);

  Stores& stores_;
  const Installation& installation_;
  Database& database_;
  Intake& intake_;
  Committer& committer_;
  Flusher& flusher_;
  SchemaWatch& schema_watch_;
  Signal& progress_;
  Signal changed_;
  size_t catching_up_ = 0;
};

}  // namespace cellsync
