#include "connectors/loop/child.h"
#include "connectors/postgres/own_tables.h"
#include "daemon/commands/commands.h"

namespace cellsync {
namespace {

// The guard admits the sessions that connect from now on. The transaction stays open.
Status Host(Sql& sql, absl::Duration limit) {
  ASSIGN_OR_RETURN(const Stored stored, RequireStored(sql));
  if (stored.has_old_format)
    return Unsafe("cellsync's tables need an upgrade; run `cellsync migrate`, or start a daemon");
  RETURN_IF_ERROR(sql.Do(fmt::format(
      "UPDATE {} SET strangers = ARRAY(SELECT pid FROM pg_stat_activity)", sql.Own("turn"))));
  RETURN_IF_ERROR(sql.Begin());
  RETURN_IF_ERROR(sql.Do(fmt::format(
      "SET LOCAL application_name = 'cellsync turn'; SET LOCAL idle_in_transaction_session_timeout "
      "= 0; "
      "SELECT pg_advisory_xact_lock_shared({}(secret, pg_backend_pid(), 'hosts'), 0) FROM {}",
      sql.Own("sign"), sql.Own("turn"))));
  // With no parameter, the statement leaves no snapshot behind for CREATE INDEX CONCURRENTLY to
  // wait for.
  return sql.Do(
      fmt::format("SELECT {}('{}ms')", sql.Own("take_turn"), absl::ToInt64Milliseconds(limit)));
}

}  // namespace

Task<Status> TurnCommand(Context& context, absl::Duration limit,
                         const std::vector<std::string>& command) {
  if (limit < absl::Milliseconds(10) || limit > kLongestTurn)
    co_return Invalid("--limit must be from 10ms to 24h");
  CO_RETURN_IF_ERROR(co_await context.WithSql([limit](Sql& sql) { return Host(sql, limit); }));
  const absl::Duration began = context.loop.Elapsed();
  Task<StatusOr<int>> running = RunChild(context.loop, command);
  CO_ASSIGN_OR_RETURN(context.exit_status, co_await running);
  const Status ended = co_await context.WithSql([](Sql& sql) { return sql.RollBack(); });
  if (context.loop.Elapsed() - began < limit) co_return ended;
  co_return AnswerIsNo("the turn was over after {}, before the command was; give a longer --limit",
                       absl::FormatDuration(limit));
}

}  // namespace cellsync
