#include "daemon/stores/stores.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/model/build.h"
#include "core/model/fingerprint.h"
#include "core/model/following.h"
#include "core/model/table_problems.h"

namespace cellsync {
namespace {

StatusOr<int64_t> OnlyPartition(const std::string& journal, const std::vector<int64_t>& offsets) {
  if (offsets.size() == 1) return offsets[0];
  return Unsafe("the journal {} has {} partitions, and must have one", journal, offsets.size());
}

Status ProblemsOf(const schema::Schema& described) {
  for (const schema::Table& table : described.tables()) {
    if (table.particulars().lacks_capture())
      return TableProblem(table.name(),
                          "it, or a new partition of it, lacks one of cellsync's triggers");
  }
  return BuildModel(described).status();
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

Status CheckUsable(const Stored& stored, const Config& config) {
  if (stored.schema.tables().empty() && stored.schema.held_up().empty())
    return Unsafe("the tables have been released; run `cellsync migrate`");
  if (stored.schema.prefix() != config.wanted.prefix())
    return Unsafe("the key prefix was {}; stop the daemons and run `cellsync migrate`",
                  Quoted(stored.schema.prefix()));
  for (const std::string& cell : stored.buckets) {
    if (!config.topology.cells.contains(cell))
      return Unsafe("cell {} has rows, but the configuration lacks it", cell);
  }
  return OkStatus();
}

std::string OlderFileText(const Config& config) {
  return fmt::format(
      "{} has other tables, topics or cells than are stored; following the stored ones. Update the "
      "file, or run `cellsync migrate` if it is the newer",
      config.path);
}

CellSet Stores::CellsOut() const {
  CellSet cells = 0;
  for (const size_t server : out) cells |= config.topology.CellsOn(server);
  return cells;
}

Task<StatusOr<schema::Schema>> DescribeAsStored(Database& database, const schema::Schema& stored,
                                                const schema::Schema& wanted) {
  for (schema::Schema rest = wanted;;) {
    if (rest.tables().empty()) co_return rest;
    auto described = co_await database.Describe(rest);
    if (described.ok()) FollowNames(stored, *described);
    const Status problems = described.ok() ? ProblemsOf(*described) : described.status();
    if (problems.ok()) co_return described;
    if (!HoldUp(stored, problems, rest)) co_return problems;
  }
}

std::vector<std::string> Alterations(const schema::Schema& stored, const schema::Schema& current) {
  std::vector<std::string> alterations = Differences(stored, current);
  for (const schema::Table& table : current.tables()) {
    if (table.particulars().has_strayed())
      alterations.push_back(
          fmt::format("table {} may have changes that Redis lacks", table.name()));
  }
  return alterations;
}

schema::Schema InUse(const schema::Schema& stored, schema::Schema current) {
  current.set_stage(stored.stage());
  for (schema::Table& table : *current.mutable_tables()) {
    const schema::Table* old = FindTable(stored, table.name());
    if (old != nullptr && old->has_unbuilt()) *table.mutable_unbuilt() = old->unbuilt();
  }
  return WithStoredIndexes(stored, std::move(current));
}

Task<StatusOr<Installation>> FindInstallation(Stores& stores) {
  Database& database = *stores.database;
  Installation found;
  CO_ASSIGN_OR_RETURN(found.stored,
                      co_await Persist(stores.scope, [&] { return database.ReadStored(); }));
  const schema::Schema& stored = found.stored.schema;
  CO_RETURN_IF_ERROR(CheckUsable(found.stored, stores.config));
  const schema::Schema wanted = WantedAsStored(stored, stores.config.wanted);
  const auto stamp =
      co_await Persist(stores.scope, [&] { return database.ReadCatalogStamp(wanted); });
  found.catalog_stamp = stamp.value_or("");
  CO_ASSIGN_OR_RETURN(found.described, co_await Persist(stores.scope, [&] {
                        return DescribeAsStored(database, stored, wanted);
                      }));
  found.is_altered = !Alterations(stored, found.described).empty();
  if (!found.is_altered) {
    CO_ASSIGN_OR_RETURN(found.model, BuildModel(InUse(stored, found.described)));
    co_return found;
  }
  CO_ASSIGN_OR_RETURN(found.model, BuildModel(stored));
  CO_RETURN_IF_ERROR(
      co_await Persist(stores.scope, [&] { return database.Retarget(found.model); }));
  co_return found;
}

Task<StatusOr<Installation>> ReadInstallation(Stores& stores) {
  CO_ASSIGN_OR_RETURN(Installation found, co_await FindInstallation(stores));
  if (!found.is_altered) co_return found;
  co_return Unsafe("{}; an active daemon follows that by itself, or else run `cellsync migrate`",
                   fmt::join(Alterations(found.stored.schema, found.described), "; "));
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
