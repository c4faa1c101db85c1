// The connections of one term or command, and what they say of the installation.
#pragma once

#include <memory>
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
};

struct Installation {
  Stored stored;
  Model model;
  std::string catalog_stamp{};  // From before the tables were described.
};

// Unsafe if what a turn wrote to one of the tables would not reach the inbox.
Status CheckCaptured(const schema::Schema& described);

// Unsafe if the tables or the configuration differ from what `migrate` stored.
Task<StatusOr<Installation>> ReadInstallation(Stores& stores);

// Reads every follower's standing, and refuses one that is of another installation or is listed
// under two addresses.
Task<StatusOr<std::vector<Standing>>> LookAtFollowers(Stores& stores, uint64_t installation);

Task<StatusOr<int64_t>> JournalStart(Stores& stores);
Task<StatusOr<int64_t>> JournalEnd(Stores& stores);

}  // namespace cellsync
