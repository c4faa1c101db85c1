#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/adopt/proposal.h"
#include "core/model/build.h"

namespace cellsync {

std::optional<std::string> FrameworkOf(const std::string& table) {
  constexpr auto kTables = std::to_array<std::pair<const char*, const char*>>(
      {{"Django", "django_.*|auth_permission"},
       {"Rails", "schema_migrations|ar_internal_metadata|active_storage_.*|action_mailbox_.*"},
       {"a job queue",
        "solid_(queue|cache|cable)_.*|delayed_jobs|good_job.*|oban_.*|failed_jobs|celery_.*"},
       {"a migration tool",
        "alembic_version|flyway_schema_history|databasechangelog(lock)?|_prisma_migrations|knex_"
        "migrations(_lock)?|SequelizeMeta|"
        "__EFMigrationsHistory|goose_db_version|_sqlx_migrations|__diesel_schema_migrations|__"
        "drizzle_migrations|migrations"}});
  for (const auto& [framework, names] : kTables) {
    if (RE2::FullMatch(table, names)) return framework;
  }
  return std::nullopt;
}

bool SettleTables(Proposal& proposal) {
  const std::vector<std::vector<std::string>> problems = Diagnose(proposal.schema);
  for (int i = 0; i < proposal.schema.tables_size(); ++i) {
    if (!problems[i].empty())
      proposal.left_out.emplace(proposal.schema.tables(i).name(), problems[i][0]);
  }
  auto& tables = *proposal.schema.mutable_tables();
  const auto gone = std::stable_partition(
      tables.begin(), tables.end(),
      [&](const schema::Table& table) { return !proposal.left_out.contains(table.name()); });
  const bool settled = gone == tables.end();
  tables.erase(gone, tables.end());
  return settled;
}

}  // namespace cellsync
