// The connections of one term or command.
#pragma once

#include <memory>
#include <set>
#include <vector>

#include "config/config.h"
#include "daemon/stores/follower.h"

namespace cellsync {

using Followers = std::vector<std::unique_ptr<Follower>>;

// By server. They must outlive the scope's tasks.
Followers NewFollowers(Connectors& connectors, Scope& scope, const Config& config);

// It must outlive the scope's tasks.
struct Stores {
  static StatusOr<std::unique_ptr<Stores>> Open(Connectors& connectors, Scope& scope,
                                                const Config& config);

  Connectors& connectors;
  Scope& scope;
  const Config& config;
  std::unique_ptr<Database> database;
  std::unique_ptr<Cluster> cluster;
  Followers followers;
  // The servers with only cells on them that events go on without.
  std::set<size_t> out{};

  CellSet CellsOut() const;
};

// Refuses a server that is of another installation, or is listed under two addresses.
Task<StatusOr<Standing>> LookAtFollower(Stores& stores, Follower& follower, uint64_t installation);
// The same for each that is not out.
Task<StatusOr<std::vector<Standing>>> LookAtFollowers(Stores& stores, uint64_t installation);

Task<StatusOr<int64_t>> JournalStart(Stores& stores);
Task<StatusOr<int64_t>> JournalEnd(Stores& stores);

}  // namespace cellsync
