#include "daemon/stores/installation.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/model/build.h"
#include "core/model/fingerprint.h"
#include "core/model/following.h"
#include "core/model/table_problems.h"

namespace cellsync {
namespace {

Status ProblemsOf(const schema::Schema& described) {
  for (const schema::Table& table : described.tables()) {
    if (table.particulars().lacks_capture())
      return TableProblem(table.name(),
                          "it, or a new partition of it, lacks one of cellsync's triggers");
  }
  return BuildModel(described).status();
}

Task<StatusOr<Installation>> Find(Stores& stores, bool keeps_held_up) {
  Database& database = *stores.database;
  Installation found;
  CO_ASSIGN_OR_RETURN(found.stored,
                      co_await Persist(stores.scope, [&] { return database.ReadStored(); }));
  const schema::Schema& stored = found.stored.schema;
  CO_RETURN_IF_ERROR(CheckUsable(found.stored, stores.config));
  schema::Schema wanted = WantedAsStored(stored, stores.config.wanted);
  if (keeps_held_up) KeepHeldUp(stored, stored, wanted);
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

}  // namespace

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

Task<StatusOr<Installation>> FindInstallation(Stores& stores) { return Find(stores, false); }

Task<StatusOr<Installation>> ReadInstallation(Stores& stores) {
  CO_ASSIGN_OR_RETURN(Installation found, co_await Find(stores, true));
  if (!found.is_altered) co_return found;
  co_return Unsafe("{}; an active daemon follows that by itself, or else run `cellsync migrate`",
                   fmt::join(Alterations(found.stored.schema, found.described), "; "));
}

}  // namespace cellsync
