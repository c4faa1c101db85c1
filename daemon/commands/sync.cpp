#include "daemon/progress/sync.h"

#include "connectors/postgres/parked_rows.h"
#include "daemon/commands/commands.h"
#include "daemon/terminal/output.h"

namespace cellsync {

Task<Status> SyncCommand(Context& context, absl::Duration timeout) {
  CO_ASSIGN_OR_RETURN(Stores* const stores, context.OpenStores());
  CO_RETURN_IF_ERROR(co_await AwaitSync(*stores, timeout));
  CO_ASSIGN_OR_RETURN(const int64_t parked, co_await context.WithSql(&CountParked));
  if (context.json) Say(R"({{"synced": true, "parked": {}}})", parked);
  co_return NoneParked(parked);
}

}  // namespace cellsync
