#include "daemon/takeover/epoch.h"

#include <functional>

#include "connectors/postgres/lease.h"
#include "connectors/postgres/own_tables.h"
#include "connectors/postgres/progress.h"
#include "connectors/postgres/retarget.h"
#include "connectors/postgres/sequences.h"
#include "connectors/postgres/turn_table.h"
#include "core/model/build.h"
#include "core/model/following.h"
#include "daemon/recovery/recovery.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

constexpr absl::Duration kPoll = absl::Milliseconds(100);
// A daemon may be between two terms.
constexpr absl::Duration kTimeToTakeOver = absl::Seconds(10);

}  // namespace

Task<Status> AwaitBuilt(Context& context) {
  CO_ASSIGN_OR_RETURN(Stores* const stores, context.OpenStores());
  const absl::Duration silence = context.config.silence;
  absl::Duration last_alive = context.loop.Elapsed();
  CO_ASSIGN_OR_RETURN(Installation found, co_await FindInstallation(*stores));
  for (;;) {
    const bool is_whole = found.stored.schema.stage() == schema::Schema::WHOLE;
    if (is_whole && (!found.is_altered || !found.stored.schema.held_up().empty()))
      co_return OkStatus();
    CO_ASSIGN_OR_RETURN(const Value active, co_await context.WithSql([silence](Sql& sql) {
      return ReadActiveDaemon(sql, silence);
    }));
    if (active) last_alive = context.loop.Elapsed();
    if (!active && is_whole) co_return OkStatus();
    if (context.loop.Elapsed() > last_alive + silence + kTimeToTakeOver)
      co_return Unsafe(
          "keys are still to be built after a change; start a daemon, or run `cellsync migrate`");
    CO_RETURN_IF_ERROR(co_await context.scope.Sleep(kPoll));
    // Each stage of building is an epoch.
    CO_ASSIGN_OR_RETURN(const Position position, co_await stores->database->ReadPosition());
    if (is_whole || position.epoch != found.stored.position.epoch) {
      CO_ASSIGN_OR_RETURN(found, co_await FindInstallation(*stores));
    }
  }
}

Task<StatusOr<Installation>> ReadInstallationAsStored(Context& context, bool with_held_up) {
  CO_ASSIGN_OR_RETURN(Stores* const stores, context.OpenStores());
  Installation installation;
  CO_ASSIGN_OR_RETURN(installation.stored, co_await stores->database->ReadStored());
  const schema::Schema& stored = installation.stored.schema;
  CO_ASSIGN_OR_RETURN(installation.model, BuildModel(with_held_up ? WithHeldUp(stored) : stored));
  CO_RETURN_IF_ERROR(
      co_await context.WithSql([&](Sql& sql) { return Retarget(sql, installation.model); }));
  co_return installation;
}

Task<Status> StoreNewEpoch(Context& context, const Position& expected, Stored& next,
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
  if (installation.stored.former.empty() || !installation.model.held_up.empty())
    co_return bar.Done();
  // No key of an earlier schema is left, so its names are free for others.
  CO_RETURN_IF_ERROR(co_await context.WithSql(
      [&](Sql& sql) { return ForgetFormerSchemas(sql, installation.stored.position); }));
  co_return bar.Done();
}

}  // namespace cellsync
