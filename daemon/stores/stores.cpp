#include "daemon/stores/stores.h"

#include <fmt/format.h>

#include <algorithm>

namespace cellsync {
namespace {

StatusOr<int64_t> OnlyPartition(const std::string& journal, const std::vector<int64_t>& offsets) {
  if (offsets.size() == 1) return offsets[0];
  return Unsafe("the journal {} has {} partitions, and must have one", journal, offsets.size());
}

}  // namespace

Followers NewFollowers(Connectors& connectors, Scope& scope, const Config& config) {
  Followers followers;
  for (size_t server = 0; server < config.servers.size(); ++server) {
    followers.push_back(std::make_unique<Follower>(connectors, scope, config, server));
  }
  return followers;
}

StatusOr<std::unique_ptr<Stores>> Stores::Open(Connectors& connectors, Scope& scope,
                                               const Config& config) {
  ASSIGN_OR_RETURN(auto database, connectors.NewDatabase(scope));
  ASSIGN_OR_RETURN(auto cluster, connectors.NewCluster(scope));
  return std::make_unique<Stores>(Stores{.connectors = connectors,
                                         .scope = scope,
                                         .config = config,
                                         .database = std::move(database),
                                         .cluster = std::move(cluster),
                                         .followers = NewFollowers(connectors, scope, config)});
}

CellSet Stores::CellsOut() const {
  CellSet cells = 0;
  for (const size_t server : out) cells |= config.topology.CellsOn(server);
  return cells;
}

Task<StatusOr<Standing>> LookAtFollower(Stores& stores, Follower& follower, uint64_t installation) {
  CO_ASSIGN_OR_RETURN(Standing standing, co_await follower.Look());
  if (standing.installation != 0 && standing.installation != installation) {
    co_return Unsafe(
        "{} belongs to another installation of cellsync than PostgreSQL does. Check the addresses, "
        "or give each pipeline its own `prefix`; `cellsync reset` takes the server over",
        follower.Name());
  }
  for (const auto& other : stores.followers) {
    if (other.get() != &follower && other->Reader().Identity() == follower.Reader().Identity())
      co_return Invalid("{} and {} are one server; spell their addresses alike", other->Name(),
                        follower.Name());
  }
  co_return standing;
}

Task<StatusOr<std::vector<Standing>>> LookAtFollowers(Stores& stores, uint64_t installation) {
  std::vector<Standing> standings(stores.followers.size());
  for (const auto& follower : stores.followers) {
    if (stores.out.contains(follower->Server())) continue;
    CO_ASSIGN_OR_RETURN(standings[follower->Server()],
                        co_await LookAtFollower(stores, *follower, installation));
  }
  co_return standings;
}

Task<StatusOr<int64_t>> JournalStart(Stores& stores) {
  const std::string journal = stores.config.JournalTopic();
  CO_ASSIGN_OR_RETURN(const auto starts, co_await Persist(stores.scope, [&] {
                        return stores.cluster->Starts(journal);
                      }));
  co_return OnlyPartition(journal, starts);
}

Task<StatusOr<int64_t>> JournalEnd(Stores& stores) {
  const std::string journal = stores.config.JournalTopic();
  CO_ASSIGN_OR_RETURN(const auto ends, co_await Persist(stores.scope, [&] {
                        return stores.cluster->Ends(journal);
                      }));
  co_return OnlyPartition(journal, ends);
}

}  // namespace cellsync
