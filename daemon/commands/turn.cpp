#include "connectors/loop/child.h"
#include "connectors/postgres/turn_table.h"
#include "daemon/commands/commands.h"

namespace cellsync {

Task<Status> TurnCommand(Context& context, absl::Duration limit,
                         const std::vector<std::string>& command) {
  if (limit < absl::Milliseconds(10) || limit > kLongestTurn)
    co_return Invalid("--limit must be from 10ms to 24h");
  CO_RETURN_IF_ERROR(co_await context.WithSql([limit](Sql& sql) { return HostTurn(sql, limit); }));
  const absl::Duration began = context.loop.Elapsed();
  Task<StatusOr<int>> running = RunChild(context.loop, command);
  CO_ASSIGN_OR_RETURN(context.exit_status, co_await running);
  const Status ended = co_await context.WithSql([](Sql& sql) { return sql.RollBack(); });
  if (context.loop.Elapsed() - began < limit) co_return ended;
  co_return AnswerIsNo("the turn was over after {}, before the command was; give a longer --limit",
                       absl::FormatDuration(limit));
}

}  // namespace cellsync
