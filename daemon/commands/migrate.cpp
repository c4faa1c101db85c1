#include <algorithm>

#include "connectors/postgres/catalog.h"
#include "connectors/postgres/guards.h"
#include "connectors/postgres/own_tables.h"
#include "core/model/build.h"
#include "core/model/fingerprint.h"
#include "daemon/admin/lease.h"
#include "daemon/admin/preflight.h"
#include "daemon/commands/commands.h"
#include "daemon/pipeline/recovery.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

class Migration {
 public:
  Migration(Context& context, Stores& stores)
      : context_(context), stores_(stores), config_(context.config) {}

  Task<Status> Run() {
    const auto described = co_await stores_.database->Describe(config_.wanted);
    CO_RETURN_IF_ERROR(config_.BlameTables(described.status()));
    schema_ = *described;
    auto model = BuildModel(schema_);
    CO_RETURN_IF_ERROR(config_.BlameTables(model.status()));
    next_.model = *std::move(model);
    CO_ASSIGN_OR_RETURN(const std::optional<Stored> stored, co_await context_.WithSql(&FindStored));
    Task<Status> work = stored ? Update(*stored) : Install();
    const Status status = co_await work;
    co_return status;
  }

 private:
  Task<Status> Install() {
    const std::vector<Model> none;
    CO_RETURN_IF_ERROR(co_await RefuseTakenKeys(stores_, next_.model, none));
    CO_RETURN_IF_ERROR((co_await LookAtFollowers(stores_, 0)).status());
    CO_RETURN_IF_ERROR(co_await CreateTopics(context_));
    CO_RETURN_IF_ERROR(co_await RefuseUsedJournal(stores_));
    CO_ASSIGN_OR_RETURN(const Lease lease, co_await TakeLease(context_));
    Runtime& chance = context_.loop;
    const Position start{
        .installation = chance.Random(), .epoch = chance.Random(), .entry = chance.Random()};
    Stored& stored = next_.stored;
    CO_ASSIGN_OR_RETURN(stored.position, co_await AppendClaim(stores_, *lease.journal, start));
    stored.schema = schema_;
    stored.buckets = DealBuckets(next_.model.cells);
    CO_RETURN_IF_ERROR(co_await AddNewTopics());
    CO_RETURN_IF_ERROR(co_await context_.WithSql([&](Sql& sql) -> Status {
      RETURN_IF_ERROR(sql.Do("BEGIN"));
      RETURN_IF_ERROR(CreateOwnTables(sql));
      RETURN_IF_ERROR(Guard(sql));
      RETURN_IF_ERROR(WriteStored(sql, stored));
      return sql.Do("COMMIT");
    }));
    const Status status = co_await Load();
    co_return status;
  }

  Task<Status> Update(const Stored& stored) {
    const std::vector<std::string> differences = Differences(stored.schema, schema_);
    CO_ASSIGN_OR_RETURN(const auto unguarded, co_await context_.WithSql([&](Sql& sql) {
      return FindUnguarded(sql, schema_);
    }));
    CO_ASSIGN_OR_RETURN(const auto standings,
                        co_await LookAtFollowers(stores_, stored.position.installation));
    CO_RETURN_IF_ERROR(co_await CreateTopics(context_));
    const bool changes = !differences.empty() || !unguarded.empty();
    if (!changes && std::ranges::all_of(standings, [&](const Standing& standing) {
          return standing.ready && standing.position &&
                 standing.position->epoch == stored.position.epoch;
        })) {
      Say("Nothing to do: the tables, the configuration and Redis agree.");
      co_return OkStatus();
    }
    for (const std::string& cell : stored.buckets) {
      if (!config_.topology.cells.contains(cell))
        co_return Unsafe("cell {} still has rows; put it back in the configuration", cell);
    }
    if (changes) CO_RETURN_IF_ERROR(co_await CheckNewNames(stored));

    CO_ASSIGN_OR_RETURN(const Lease lease, co_await TakeLease(context_));
    CO_ASSIGN_OR_RETURN(Installation current, co_await ReadInstallationAsStored(stores_));
    CO_RETURN_IF_ERROR(co_await ClaimAndFlush(stores_, *lease.journal, current));
    next_.stored = current.stored;
    if (changes) {
      for (const std::string& difference : differences) Say("- {}", difference);
      next_.stored.former.push_back(std::exchange(next_.stored.schema, schema_));
      CO_RETURN_IF_ERROR(co_await AddNewTopics());
      const std::function<Status(Sql&)> guard = [this](Sql& sql) { return Guard(sql); };
      CO_RETURN_IF_ERROR(
          co_await BeginEpoch(context_, current.stored.position, next_.stored, guard));
    }
    const Status status = co_await Load();
    co_return status;
  }

  Task<Status> CheckNewNames(const Stored& stored) {
    std::vector<Model> ours;
    CO_ASSIGN_OR_RETURN(ours.emplace_back(), BuildModel(stored.schema));
    for (const schema::Schema& former : stored.former) {
      CO_ASSIGN_OR_RETURN(ours.emplace_back(), BuildModel(former));
    }
    const Status status = co_await RefuseTakenKeys(stores_, next_.model, ours);
    co_return status;
  }

  // A new topic is read from what is now its start.
  Task<Status> AddNewTopics() {
    for (const std::string& topic : config_.topics) {
      if (next_.stored.cursors.contains({.topic = topic, .number = 0})) continue;
      CO_ASSIGN_OR_RETURN(const auto starts, co_await stores_.cluster->Starts(topic));
      for (int32_t number = 0; number < std::ssize(starts); ++number)
        next_.stored.cursors[{.topic = topic, .number = number}].next = starts[number];
    }
    co_return OkStatus();
  }

  Status Guard(Sql& sql) const {
    RETURN_IF_ERROR(SetGuards(sql, schema_));
    ASSIGN_OR_RETURN(const schema::Schema now, ReadCatalogWithin(sql, config_.wanted));
    return Differences(schema_, now).empty()
               ? OkStatus()
               : Surprise("the tables were altered meanwhile; run `cellsync migrate` again");
  }

  Task<Status> Load() {
    CO_ASSIGN_OR_RETURN(const int64_t rows, co_await LoadRedis(context_, next_));
    Say("Migrated {}; loaded {} into Redis.", Counted(std::ssize(next_.model.tables), "table"),
        Counted(rows, "row"));
    co_return OkStatus();
  }

  Context& context_;
  Stores& stores_;
  const Config& config_;
  schema::Schema schema_;
  Installation next_;
};

}  // namespace

Task<Status> MigrateCommand(Context& context) {
  CO_ASSIGN_OR_RETURN(Stores* const stores, context.OpenStores());
  Migration migration(context, *stores);
  const Status status = co_await migration.Run();
  co_return status;
}

}  // namespace cellsync
