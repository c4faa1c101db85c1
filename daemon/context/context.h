// What every command is given.
#pragma once

#include <memory>
#include <vector>

#include "daemon/context/live_connectors.h"
#include "daemon/stores/installation.h"
#include "daemon/stores/tenure.h"

namespace cellsync {

class Context : public Pinned {
 public:
  Context(Loop& the_loop, const Config& the_config, bool as_json)
      : loop(the_loop),
        scope(the_loop),
        config(the_config),
        connectors(the_loop, the_config),
        tenure(the_loop, connectors, the_config.silence, ""),
        json(as_json) {}

  // How long those who have to answer in any case wait for a lock in PostgreSQL.
  static constexpr absl::Duration kPatience = absl::Milliseconds(2500);

  // These connect when they are first used, and last as long as the command.
  StatusOr<Stores*> OpenStores();
  StatusOr<PostgresDatabase*> Postgres();
  StatusOr<KafkaAdmin*> Kafka();
  Followers& RedisServers();

  // The tables and functions as they are now: by the stored settings, or else by the file's.
  Task<StatusOr<Model>> ModelInCatalog();

  // What keeps a session of cellsync's waiting in PostgreSQL, if anything does. It has a connection
  // of its own.
  Task<StatusOr<Value>> FindBlock();

  // Runs blocking SQL off the loop. `work` takes a Sql&, and returns a Status or a StatusOr.
  template <typename Work>
  Task<std::invoke_result_t<Work, Sql&>> WithSql(Work work) {
    // Only so is it harmless that g++ 12 destroys a lambda in a co_await expression twice.
    static_assert(std::is_trivially_destructible_v<Work>);
    using Result = std::invoke_result_t<Work, Sql&>;
    CO_ASSIGN_OR_RETURN(PostgresDatabase* const postgres, Postgres());
    Task<Result> task = postgres->Run<Result>(work);
    Result result = co_await task;
    co_return result;
  }

  Loop& loop;
  Scope scope;
  const Config& config;
  LiveConnectors connectors;
  // For a command that takes the lease. It is given up when the command ends.
  Tenure tenure;
  std::unique_ptr<Database> lease_database;
  const bool json;
  int exit_status = 0;  // For a command that passes on another program's.

 private:
  Task<Status> WarnOfBlocks();

  std::unique_ptr<PostgresDatabase> onlooker_;
  std::unique_ptr<Stores> stores_;
  std::unique_ptr<PostgresDatabase> postgres_;
  std::unique_ptr<KafkaAdmin> kafka_;
  Followers followers_;
};

// For whatever discards data: bad usage, with `loss` as the cause, unless --yes was given.
Status NeedYes(bool yes, std::string_view loss);
// The answer is no while any row is parked.
Status NoneParked(int64_t parked);
// For a command that has listed its problems: the one that decides the exit status.
Status Gravest(const std::vector<Status>& problems);

}  // namespace cellsync
