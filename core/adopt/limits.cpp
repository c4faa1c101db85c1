#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/adopt/proposal.h"
#include "core/model/build.h"
#include "core/sql/syntax.h"

namespace cellsync {
namespace {

using How = TriggerWrite::How;

bool IsInKey(const schema::Table& table, const std::string& column) {
  return std::ranges::any_of(table.indexes(), [&](const schema::Index& index) {
    return index.primary() && std::ranges::any_of(index.keys(), [&](const std::string& key) {
             return SqlWords(key) == std::vector{column};
           });
  });
}

void Exclude(Proposal& proposal, int index, const std::string& column, const std::string& cause) {
  schema::Table& table = *proposal.schema.mutable_tables(index);
  if (proposal.remarks[table.name()]
          .exclude.emplace(column, cause + ". Events cannot set it, and Redis lacks it.")
          .second)
    table.mutable_settings()->add_exclude(column);
}

void AllowForTriggers(Proposal& proposal, const std::vector<TriggerSource>& triggers) {
  for (const TriggerWrite& write : FindTriggerWrites(proposal.schema, triggers)) {
    const schema::Table& table = proposal.schema.tables(write.table);
    const std::string trigger = "trigger " + Quoted(write.trigger);
    if (write.how == How::kAddsOrDrops) {
      proposal.left_out.emplace(table.name(), trigger + " inserts or deletes its rows");
      continue;
    }
    const schema::Column& column =
        *std::ranges::find(table.columns(), write.column, &schema::Column::name);
    const bool must_be_given = column.not_null() && column.default_sql().empty();
    if (write.how == How::kUpdates && must_be_given) {
      proposal.left_out.emplace(
          table.name(),
          fmt::format("{} updates column {}, which has no default and so cannot be excluded",
                      trigger, Quoted(write.column)));
    } else if (write.how != How::kUpdates &&
               (IsInKey(table, write.column) || (write.how == How::kRewrites && must_be_given))) {
      proposal.remarks[table.name()].rewritten[write.column] = fmt::format(
          "may be changed by {}, but events have to give it. A row that the trigger would change "
          "is parked.",
          trigger);
    } else {
      Exclude(proposal, write.table, write.column, "is set by " + trigger);
    }
  }
}

std::string WhatFollows(ObstacleKind kind) {
  if (kind == ObstacleKind::kTrigger || kind == ObstacleKind::kRule)
    return "It runs at the flush, once for all of a row's changes. A row that it refuses is "
           "parked.";
  if (kind == ObstacleKind::kUncachedChild)
    return "A delete is accepted without it, and parked if PostgreSQL refuses.";
  return "Events are accepted without it. A row that PostgreSQL then refuses is parked.";
}

}  // namespace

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

bool SettleLimits(Proposal& proposal, const std::vector<TriggerSource>& triggers) {
  for (schema::Table& table : *proposal.schema.mutable_tables()) {
    table.mutable_settings()->clear_exclude();
    table.mutable_settings()->clear_unenforced();
    proposal.remarks[table.name()] = {.rows = proposal.remarks[table.name()].rows};
  }
  AllowForTriggers(proposal, triggers);
  std::vector<Diagnosis> diagnoses = Diagnose(proposal.schema);
  for (int i = 0; i < proposal.schema.tables_size(); ++i) {
    for (const Unlisted& column : diagnoses[i].to_exclude)
      Exclude(proposal, i, column.name, column.reason);
  }
  // Each listing can bring another: a foreign key needs the unique index that it refers to.
  for (bool listed = true; std::exchange(listed, false);) {
    diagnoses = Diagnose(proposal.schema);
    for (int i = 0; i < proposal.schema.tables_size(); ++i) {
      schema::Table& table = *proposal.schema.mutable_tables(i);
      if (!diagnoses[i].problems.empty())
        proposal.left_out.emplace(table.name(), diagnoses[i].problems[0]);
      for (const auto& [name, reason, kind] : diagnoses[i].to_leave_unenforced) {
        const std::string remark = fmt::format("is {}. {}", reason, WhatFollows(kind));
        const bool is_new = proposal.remarks[table.name()].unenforced.emplace(name, remark).second;
        if (!is_new) continue;
        table.mutable_settings()->add_unenforced(name);
        listed = true;
      }
    }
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
