#include "daemon/stores/stores.h"

#include <fmt/format.h>

#include <map>

#include "core/model/build.h"
#include "core/model/fingerprint.h"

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

Status CheckCaptured(const schema::Schema& described) {
  for (const schema::Table& table : described.tables()) {
    if (!table.particulars().lacks_capture()) continue;
    return Unsafe(
        "table {} may have changes that Redis lacks: one of cellsync's triggers on it was disabled "
        "or dropped, or ALTER TABLE has rewritten it. Stop the daemons and run `cellsync migrate`",
        table.name());
  }
  return OkStatus();
}

Task<StatusOr<Installation>> ReadInstallation(Stores& stores) {
  Database& database = *stores.database;
  const Config& config = stores.config;
  CO_ASSIGN_OR_RETURN(Stored stored,
                      co_await Persist(stores.scope, [&] { return database.ReadStored(); }));
  const auto stamp =
      co_await Persist(stores.scope, [&] { return database.ReadCatalogStamp(config.wanted); });
  const auto current =
      co_await Persist(stores.scope, [&] { return database.Describe(config.wanted); });
  CO_RETURN_IF_ERROR(config.BlameTables(current.status()));
  const std::vector<std::string> differences = Differences(stored.schema, *current);
  if (!differences.empty())
    co_return Unsafe("{}; stop the daemons and run `cellsync migrate`",
                     fmt::join(differences, "; "));
  CO_RETURN_IF_ERROR(CheckCaptured(*current));
  CO_ASSIGN_OR_RETURN(Model model, BuildModel(WithStoredIndexes(stored.schema, *current)));
  Installation installation{
      .stored = std::move(stored), .model = std::move(model), .catalog_stamp = stamp.value_or("")};
  co_return installation;
}

Task<StatusOr<std::vector<Standing>>> LookAtFollowers(Stores& stores, uint64_t installation) {
  std::vector<Standing> standings;
  std::map<std::string, const Follower*> by_identity;
  for (const auto& follower : stores.followers) {
    CO_ASSIGN_OR_RETURN(Standing standing, co_await follower->Look());
    if (standing.installation != 0 && standing.installation != installation) {
      co_return Unsafe(
          "{} belongs to another installation of cellsync than PostgreSQL does. Check the "
          "addresses, or give each pipeline its own "
          "`prefix`; `cellsync reset` takes the server over",
          follower->Name());
    }
    const auto [twin, fresh] = by_identity.emplace(follower->Reader().Identity(), follower.get());
    if (!fresh)
      co_return Invalid("{} and {} are one server; spell their addresses alike",
                        twin->second->Name(), follower->Name());
    standings.push_back(std::move(standing));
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
