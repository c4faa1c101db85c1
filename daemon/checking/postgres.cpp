#include <fmt/format.h>

#include <algorithm>

#include "connectors/postgres/catalog.h"
#include "connectors/postgres/cold_rows.h"
#include "connectors/postgres/guards.h"
#include "connectors/postgres/own_tables.h"
#include "connectors/postgres/parked_rows.h"
#include "connectors/postgres/privileges.h"
#include "connectors/postgres/statements.h"
#include "core/model/build.h"
#include "core/model/fingerprint.h"
#include "core/redis/footprint.h"
#include "daemon/checking/checkup.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

constexpr int64_t kOldestVersion = 120000;
constexpr int64_t kSampleRows = 2000;

Status CheckServer(Checkup& checkup, Sql& sql) {
  ASSIGN_OR_RETURN(
      const auto rows,
      sql.Rows("SELECT current_setting('server_version_num'), "
               "split_part(current_setting('server_version'), ' ', 1), "
               "current_setting('transaction_read_only'), current_setting('fsync'), "
               "(SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()), current_user"));
  const Row& server = rows.at(0);
  if (IntegerOf(server[0]) < kOldestVersion)
    return Unsafe("{} is version {}; upgrade it to 12 or later", sql.Name(), *server[1]);
  checkup.Pass("PostgreSQL", fmt::format("{}: version {}, role {}, {}", sql.Name(), *server[1],
                                         *server[5], server[4].value_or("no TLS")));
  if (server[2] == "on")
    checkup.Fail("PostgreSQL",
                 Unsafe("{} is read-only; point postgres.url at the primary", sql.Name()));
  if (server[3] == "off")
    checkup.Warn("PostgreSQL", "fsync is off, so a power cut can corrupt the record; turn it on");
  return OkStatus();
}

// has_parameter_privilege is new in version 15, and before it only a superuser has the right.
Status CheckTurns(Checkup& checkup, Sql& sql) {
  ASSIGN_OR_RETURN(
      const auto rows,
      sql.Rows("SELECT current_setting('is_superuser') = 'on', quote_ident(current_user), "
               "to_regprocedure('has_parameter_privilege(text, text)') IS NOT NULL"));
  const Row& role = rows.at(0);
  if (role[0] == "t") return OkStatus();
  if (role[2] == "t") {
    ASSIGN_OR_RETURN(const Value may,
                     sql.One("SELECT has_parameter_privilege('session_replication_role', 'SET')"));
    if (may == "t") return OkStatus();
  }
  checkup.Warn("turns", fmt::format("if a failover or a restore loses a turn, this role cannot "
                                    "write it again. From PostgreSQL 15, run\n"
                                    "GRANT SET ON PARAMETER session_replication_role TO {};",
                                    role[1].value_or("")));
  return OkStatus();
}

Status CheckTakeover(Checkup& checkup, Sql& sql, const schema::Schema& schema) {
  ASSIGN_OR_RETURN(std::optional<Stored> stored, FindStored(sql));
  checkup.is_new = !stored;
  if (!stored) {
    checkup.Warn("fingerprint", "the tables are not taken over yet; run `cellsync migrate`");
    return OkStatus();
  }
  const std::vector<std::string> differences = Differences(stored->schema, schema);
  checkup.Judge("fingerprint",
                differences.empty()
                    ? OkStatus()
                    : Unsafe("{}; run `cellsync migrate`", fmt::join(differences, "; ")),
                "the tables and the configuration are as `migrate` left them");
  ASSIGN_OR_RETURN(const auto unguarded, FindUnguarded(sql, schema));
  checkup.Judge("guards",
                unguarded.empty() ? OkStatus()
                                  : AnswerIsNo("anyone can write {}; run `cellsync migrate`",
                                               fmt::join(unguarded, ", ")),
                "every table refuses other writers");
  for (const schema::Table& table : schema.tables()) {
    if (!table.particulars().lacks_capture() && !table.particulars().has_strayed()) continue;
    checkup.Fail(
        "guards",
        Unsafe("table {} may have changes that Redis lacks: one of cellsync's triggers on it was "
               "disabled or dropped, or ALTER TABLE has rewritten it. Run `cellsync migrate`",
               table.name()));
  }
  RETURN_IF_ERROR(CheckTurns(checkup, sql));
  ASSIGN_OR_RETURN(const auto weak_guards, FindWeakGuards(sql));
  for (const WeakGuard& guard : weak_guards) {
    checkup.Warn(
        "guards",
        fmt::format(
            "session_replication_role = replica gets past the guard of {}; as its owner, run\n{};",
            guard.table, guard.Remedy()));
  }
  ASSIGN_OR_RETURN(const int64_t parked, CountParked(sql));
  checkup.Fail("parked rows", NoneParked(parked));
  ASSIGN_OR_RETURN(Model model, BuildModel(stored->schema));
  checkup.installation = {.stored = *std::move(stored), .model = std::move(model)};
  return OkStatus();
}

Status EstimateMemory(Checkup& checkup, Sql& sql, const Model& model) {
  const Topology& topology = checkup.context.config.topology;
  const bool placed = checkup.installation && topology.Knows(checkup.installation->stored.buckets);
  const Placement placement(
      topology, placed ? checkup.installation->stored.buckets : DealBuckets(model.cells));
  checkup.bytes_needed.resize(topology.servers);
  for (const Table& table : model.tables) {
    if (table.is_only_in_postgres) continue;
    ASSIGN_OR_RETURN(const auto sample, SampleRows(sql, table, kSampleRows));
    ASSIGN_OR_RETURN(const int64_t rows, EstimateRows(sql, table.sql_name));
    const double scale =
        sample.is_all
            ? 1
            : std::max(1.0, static_cast<double>(rows) / static_cast<double>(sample.rows.size()));
    const std::vector<double> bytes = Footprint(model, placement, table, sample.rows);
    for (size_t server = 0; server < bytes.size(); ++server)
      checkup.bytes_needed[server] += scale * bytes[server];
  }
  return OkStatus();
}

Status CheckColdRows(Checkup& checkup, Sql& sql, const Model& model) {
  if (!model.HasColdRows()) return OkStatus();
  ASSIGN_OR_RETURN(const auto missing, MissingIndexes(sql, model));
  if (missing.empty()) {
    checkup.Pass("cold rows", "PostgreSQL has an index for each lookup");
  } else {
    checkup.Warn("cold rows",
                 fmt::format("PostgreSQL reads a whole table to find some cold rows; run:\n{}",
                             fmt::join(missing, "\n")));
  }
  return OkStatus();
}

Status CheckAll(Checkup& checkup, Sql& sql) {
  const Config& config = checkup.context.config;
  RETURN_IF_ERROR(CheckServer(checkup, sql));
  const auto schema = ReadCatalog(sql, config.wanted);
  auto model = schema.ok() ? BuildModel(*schema) : schema.status();
  checkup.Judge("tables", config.BlameTables(model.status()),
                Counted(config.wanted.tables_size(), "table") + " can be cached");
  if (!model.ok()) return OkStatus();
  if (!model->functions.empty())
    checkup.Judge("functions", CheckCallable(*model),
                  Counted(std::ssize(model->functions), "function") + " can be called");
  checkup.model = *std::move(model);
  ASSIGN_OR_RETURN(const auto grants, MissingGrants(sql, *checkup.model));
  checkup.Judge("privileges",
                grants.empty() ? OkStatus()
                               : Unsafe("the role lacks some; run:\n{}", fmt::join(grants, "\n")),
                "the role has all that it needs");
  if (!grants.empty()) return OkStatus();
  RETURN_IF_ERROR(CheckTakeover(checkup, sql, *schema));
  RETURN_IF_ERROR(CheckColdRows(checkup, sql, *checkup.model));
  return EstimateMemory(checkup, sql, *checkup.model);
}

}  // namespace

Task<Status> CheckPostgres(Checkup& checkup) {
  return checkup.context.WithSql([&checkup](Sql& sql) { return CheckAll(checkup, sql); });
}

}  // namespace cellsync
