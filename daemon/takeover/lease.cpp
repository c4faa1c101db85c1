#include "daemon/takeover/lease.h"

#include <functional>

#include "connectors/postgres/own_tables.h"
#include "connectors/postgres/progress.h"
#include "connectors/postgres/retarget.h"
#include "connectors/postgres/sequences.h"
#include "connectors/postgres/turn_table.h"
#include "core/model/build.h"
#include "daemon/recovery/recovery.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

// The group's session timeout, and the 3 seconds that brokers wait before a first assignment.
absl::Duration TimeToOutwaitTheDead(const Config& config) {
  const auto option = config.kafka_options.find("session.timeout.ms");
  const int64_t millis =
      option == config.kafka_options.end() ? 6000 : ToNumber(option->second).value_or(6000);
  return absl::Milliseconds(millis) + absl::Seconds(5);
}

Status TakeTurnAsItStands(Sql& sql, Stored& next) {
  ASSIGN_OR_RETURN(const std::optional<Turn> turn, CloseAnyTurn(sql));
  if (turn && (!next.turn || next.turn->id != turn->id))
    return Surprise("PostgreSQL has had a turn meanwhile; is a daemon running?");
  if (turn) RETURN_IF_ERROR(WriteVerdicts(sql, turn->events.verdicts, next.seq));
  next.turn.reset();
  RETURN_IF_ERROR(ForgetTurn(sql));
  return sql.Do(fmt::format(
      "DELETE FROM {}; DELETE FROM {}; UPDATE {} SET taken = 0, took = '0', counted_from = {}",
      sql.Own("lost_entries"), sql.Own("handed_over"), sql.Own("turn"), next.seq));
}

}  // namespace

Task<StatusOr<Lease>> TakeLease(Context& context) {
  Lease lease;
  CO_ASSIGN_OR_RETURN(lease.membership, context.connectors.JoinGroup());
  CO_ASSIGN_OR_RETURN(lease.journal, context.connectors.NewJournalProducer(context.scope));
  const absl::Duration deadline = context.loop.Elapsed() + TimeToOutwaitTheDead(context.config);
  while (!lease.membership->Leads()) {
    const absl::Duration left = deadline - context.loop.Elapsed();
    if (left <= absl::ZeroDuration())
      co_return Unsafe("a daemon of group {} is active; stop the daemons first",
                       context.config.group);
    CO_RETURN_IF_ERROR(co_await context.scope.Wait(lease.membership->Changes(), left));
  }
  co_return lease;
}

Task<StatusOr<Installation>> ReadInstallationAsStored(Context& context) {
  CO_ASSIGN_OR_RETURN(Stores* const stores, context.OpenStores());
  Installation installation;
  CO_ASSIGN_OR_RETURN(installation.stored, co_await stores->database->ReadStored());
  CO_ASSIGN_OR_RETURN(installation.model, BuildModel(installation.stored.schema));
  CO_RETURN_IF_ERROR(
      co_await context.WithSql([&](Sql& sql) { return Retarget(sql, installation.model); }));
  co_return installation;
}

Task<Status> BeginEpoch(Context& context, const Position& expected, Stored& next,
                        const std::function<Status(Sql&)>& also) {
  next.position.epoch = context.loop.Random();
  next.position.entry = context.loop.Random();
  const Status status = co_await context.WithSql([&](Sql& sql) -> Status {
    ASSIGN_OR_RETURN(const Position position, BeginWriting(sql));
    if (position != expected)
      return Surprise("PostgreSQL's position has moved; is a daemon running?");
    RETURN_IF_ERROR(TakeTurnAsItStands(sql, next));
    if (also) RETURN_IF_ERROR(also(sql));
    RETURN_IF_ERROR(WriteStored(sql, next));
    return sql.Commit();
  });
  co_return status;
}

Task<Status> OpenIdleTurn(Context& context, const Installation& installation) {
  TurnStart start{.id = context.loop.Random(), .at = installation.stored.position};
  const Status status = co_await context.WithSql([&](Sql& sql) -> Status {
    ASSIGN_OR_RETURN(start.sequences, ReadMovedSequences(sql, installation.model, {}, true));
    return LeaveTurnOpen(sql, installation.model, start, context.config.turn_limit);
  });
  co_return status;
}

Task<StatusOr<int64_t>> LoadRedis(Context& context, const Installation& installation) {
  CO_ASSIGN_OR_RETURN(Stores* const stores, context.OpenStores());
  ProgressBar bar("Loading", "row");
  const RebuildOptions options{
      .on_progress = [&](int64_t rows, int64_t expected) { bar.Show(rows, expected); }};
  CO_RETURN_IF_ERROR(co_await MendFollowers(*stores, installation, options));
  if (installation.stored.former.empty()) co_return bar.Done();
  // No key of an earlier schema is left, so its names are free for others.
  CO_RETURN_IF_ERROR(co_await context.WithSql([&](Sql& sql) {
    return sql.Do(
        fmt::format("UPDATE {} SET former = '{{}}' WHERE position = $1", sql.Own("state")),
        {installation.stored.position.Text()});
  }));
  co_return bar.Done();
}

}  // namespace cellsync
