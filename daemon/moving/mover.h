// Carries out the moves that `cellsync rebalance` has left in PostgreSQL.
#pragma once

#include <functional>

#include "daemon/pipeline/intake.h"

namespace cellsync {

class Mover : public Pinned {
 public:
  Mover(Stores& stores, const Model& model, const Placement& placement, Database& database,
        Intake& intake, const Committer& committer, Flusher& flusher, Signal& progress)
      : stores_(stores),
        model_(model),
        placement_(placement),
        database_(database),
        intake_(intake),
        committer_(committer),
        flusher_(flusher),
        progress_(progress) {}

  Task<Status> Run();

 private:
  Task<Status> MoveSome(const WantedMoves& wanted);
  Task<Status> ListRows(Follower& follower, const Table& table);
  Task<Status> ListColdRows(const Table& table);
  Task<Status> Scan(Follower& follower, std::vector<std::string> names, bool are_hashes,
                    std::function<void(size_t, std::string)>& visit);

  Stores& stores_;
  const Model& model_;
  const Placement& placement_;
  Database& database_;
  Intake& intake_;
  const Committer& committer_;
  Flusher& flusher_;
  Signal& progress_;
  Intake::BucketRows rows_;
};

}  // namespace cellsync
