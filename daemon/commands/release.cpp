#include <functional>

#include "connectors/postgres/guards.h"
#include "connectors/postgres/parked_rows.h"
#include "daemon/commands/commands.h"
#include "daemon/progress/sync.h"
#include "daemon/recovery/recovery.h"
#include "daemon/takeover/epoch.h"
#include "daemon/takeover/lease.h"
#include "daemon/terminal/output.h"

namespace cellsync {

Task<Status> ReleaseCommand(Context& context, bool yes) {
  CO_ASSIGN_OR_RETURN(Stores* const stores, context.OpenStores());
  CO_ASSIGN_OR_RETURN(Installation installation, co_await ReadInstallationAsStored(context));
  Stored& stored = installation.stored;
  CO_RETURN_IF_ERROR((co_await LookAtFollowers(*stores, stored.position.installation)).status());
  CO_ASSIGN_OR_RETURN(const auto journal, co_await TakeLease(context));
  CO_RETURN_IF_ERROR(co_await ClaimAndFlush(*stores, *journal, installation));
  stored.cursors = stored.CursorsPastTurn();
  CO_ASSIGN_OR_RETURN(const Cursors ends, co_await ReadTopicEnds(*stores));
  CO_ASSIGN_OR_RETURN(const int64_t parked, co_await context.WithSql(&CountParked));
  if (const int64_t unread = OffsetsBetween(stored.cursors, ends); unread > 0 || parked > 0) {
    CO_RETURN_IF_ERROR(
        NeedYes(yes, fmt::format("this would discard {}, and leave {} unread in Kafka",
                                 Counted(parked, "parked row"), Counted(unread, "event"))));
  }

  // With no tables stored, no daemon becomes active until the next `migrate`.
  const Position before = stored.position;
  if (!stored.schema.tables().empty()) stored.former.push_back(stored.schema);
  stored.schema.clear_tables();
  stored.schema.clear_held_up();
  const std::function<Status(Sql&)> hand_back = [&](Sql& sql) {
    RETURN_IF_ERROR(SetGuards(sql, stored.schema));
    return DeleteAllParked(sql);
  };
  CO_RETURN_IF_ERROR(co_await StoreNewEpoch(context, before, stored, hand_back));
  for (const auto& follower : stores->followers)
    CO_RETURN_IF_ERROR(co_await follower->Seize(std::nullopt));
  Say("Released {}. Redis keeps its keys, but is no longer marked ready.",
      Counted(std::ssize(installation.model.tables), "table"));
  co_return OkStatus();
}

}  // namespace cellsync
