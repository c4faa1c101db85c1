#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "connectors/postgres/own_tables.h"
#include "daemon/commands/commands.h"
#include "daemon/progress/sync.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

constexpr absl::Duration kPoll = absl::Milliseconds(100);

// Buckets hold even shares of the rows, give or take chance.
Task<StatusOr<int64_t>> CountRowsInCells(Stores& stores, const Model& model) {
  Commands ask;
  for (const Table& table : model.tables) {
    if (!table.on_common) ask.Add({"GET", Keys(model).Count(table)});
  }
  CO_ASSIGN_OR_RETURN(const Replies counts,
                      co_await stores.followers[stores.config.topology.common]->Reader().Send(ask));
  int64_t rows = 0;
  for (const Reply& count : counts) rows += ToNumber(count.text).value_or(0);
  co_return rows;
}

void PrintPlan(const Context& context, const Buckets& buckets, const WantedMoves& moves,
               int64_t rows) {
  std::map<std::pair<std::string, std::string>, int64_t> routes;
  for (const auto& [bucket, cell] : moves.cells) ++routes[{buckets[bucket], cell}];
  for (const auto& [route, count] : routes) {
    const int64_t share = rows * count / static_cast<int64_t>(kBuckets);
    PrintLine(context.json
                  ? fmt::format(R"({{"from": {}, "to": {}, "buckets": {}, "rows": {}}})",
                                JsonString(route.first), JsonString(route.second), count, share)
                  : fmt::format("cell {} to cell {}: {}, about {}", route.first, route.second,
                                Counted(count, "bucket"), Counted(share, "row")));
  }
}

Task<Status> AskAndWait(Context& context, const WantedMoves& moves, absl::Duration timeout) {
  CO_RETURN_IF_ERROR(co_await context.WithSql([&](Sql& sql) {
    RETURN_IF_ERROR(sql.Begin());
    RETURN_IF_ERROR(WriteMoves(sql, moves));
    return sql.Commit();
  }));
  ProgressBar bar("Moving", "bucket");
  const int64_t total = std::ssize(moves.cells);
  for (absl::Duration deadline = context.loop.Elapsed() + timeout; bar.Done() < total;) {
    CO_RETURN_IF_ERROR(co_await context.scope.Sleep(kPoll));
    const auto left = co_await context.WithSql(&ReadMoves);
    if (!absl::IsUnavailable(left.status())) CO_RETURN_IF_ERROR(left.status());
    const int64_t done = left.ok() ? total - std::ssize(left->cells) : bar.Done();
    if (done != bar.Done()) deadline = context.loop.Elapsed() + timeout;
    bar.Show(done, total);
    if (context.loop.Elapsed() > deadline) {
      co_return AnswerIsNo(
          "nothing has moved for {}. The request stands, and an active daemon will carry it out",
          absl::FormatDuration(timeout));
    }
  }
  co_return OkStatus();
}

}  // namespace

Task<Status> RebalanceCommand(Context& context, const RebalanceOptions& options) {
  CO_ASSIGN_OR_RETURN(Stores* const stores, context.OpenStores());
  CO_ASSIGN_OR_RETURN(Installation installation, co_await ReadInstallation(*stores));
  std::vector<std::string> cells = installation.model.cells;
  for (const std::string& cell : options.drain) {
    if (!context.config.topology.cells.contains(cell))
      co_return Invalid("there is no cell {}{}", Quoted(cell), Suggestion(cell, cells));
    std::erase(cells, cell);
  }
  if (cells.empty()) co_return Invalid("one cell at least must be left");
  CO_ASSIGN_OR_RETURN(const int64_t rows, co_await CountRowsInCells(*stores, installation.model));
  const Cursors no_events;
  // Moves of an earlier request may still land, so the plan is made again until it is empty.
  for (;;) {
    const WantedMoves moves{.cells = PlanMoves(installation.stored.buckets, cells),
                            .rows_per_second = options.rows_per_second};
    PrintPlan(context, installation.stored.buckets, moves, rows);
    if (options.dry_run && !moves.cells.empty()) co_return OkStatus();
    if (!options.dry_run) CO_RETURN_IF_ERROR(co_await AskAndWait(context, moves, options.timeout));
    if (moves.cells.empty()) break;
    CO_RETURN_IF_ERROR(co_await AwaitOffsets(*stores, no_events, options.timeout));
    CO_ASSIGN_OR_RETURN(installation.stored, co_await stores->database->ReadStored());
  }
  if (!context.json)
    Say("The rows are spread evenly over {} {}.", cells.size() == 1 ? "cell" : "cells",
        fmt::join(cells, ", "));
  co_return OkStatus();
}

}  // namespace cellsync
