// The connections of one term or command, and what they say of the installation.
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

struct Installation {
  Stored stored;
  Model model;
  std::string catalog_stamp{};  // From before the tables were described.
  schema::Schema described{};
  bool is_altered =
      false;  // Then the model is the stored one, aimed at the tables as they are now.
};

// A file can differ from the stored settings in all but where the keys are.
Status CheckUsable(const Stored& stored, const Config& config);
std::string OlderFileText(const Config& config);

// The stored settings' tables as they are now. Those that cannot be cached so are held up.
Task<StatusOr<schema::Schema>> DescribeAsStored(Database& database, const schema::Schema& stored,
                                                const schema::Schema& wanted);
// What Redis would have to follow, in sentences.
std::vector<std::string> Alterations(const schema::Schema& stored, const schema::Schema& current);
// `current` as it is used while it has no alterations.
schema::Schema InUse(const schema::Schema& stored, schema::Schema current);

// With the stored settings, whatever the file has.
Task<StatusOr<Installation>> FindInstallation(Stores& stores);
// The same, but Unsafe if the tables have been altered.
Task<StatusOr<Installation>> ReadInstallation(Stores& stores);

// Refuses a server that is of another installation, or is listed under two addresses.
Task<StatusOr<Standing>> LookAtFollower(Stores& stores, Follower& follower, uint64_t installation);
// The same for each that is not out.
Task<StatusOr<std::vector<Standing>>> LookAtFollowers(Stores& stores, uint64_t installation);

Task<StatusOr<int64_t>> JournalStart(Stores& stores);
Task<StatusOr<int64_t>> JournalEnd(Stores& stores);

}  // namespace cellsync
