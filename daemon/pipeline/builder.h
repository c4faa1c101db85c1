// Takes Redis through one stage of following a change, while events go on. All that it writes goes
// through the journal.
#pragma once

#include "core/keyspace/amendment.h"
#include "daemon/pipeline/intake.h"

namespace cellsync {

class Builder : public Pinned {
 public:
  Builder(Stores& stores, const Installation& installation, Intake& intake, Committer& committer,
          Signal& progress)
      : stores_(stores),
        installation_(installation),
        model_(installation.model),
        intake_(intake),
        committer_(committer),
        progress_(progress) {}

  // Before intake runs, while PostgreSQL has all entries.
  Task<Status> Begin();
  // Returns once every entry that the stage needs has been submitted.
  Task<Status> Run();

 private:
  Task<Status> Sweep();
  Task<Status> SweepServer(Follower& follower, const StaleKeys& stale);
  Task<Status> AddUp();
  Task<Status> Fill(const Table& table);

  Stores& stores_;
  const Installation& installation_;
  const Model& model_;
  Intake& intake_;
  Committer& committer_;
  Signal& progress_;
  std::unique_ptr<Snapshot> snapshot_;  // As of Begin.
};

}  // namespace cellsync
