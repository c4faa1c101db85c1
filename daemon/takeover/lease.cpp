#include "daemon/takeover/lease.h"

namespace cellsync {

Task<StatusOr<std::unique_ptr<Producer>>> TakeLease(Context& context, Tenure::Manner manner) {
  CO_ASSIGN_OR_RETURN(auto journal, context.connectors.NewJournalProducer(context.scope));
  CO_ASSIGN_OR_RETURN(context.lease_database, context.connectors.NewDatabase(context.scope));
  CO_RETURN_IF_ERROR(co_await context.tenure.Take(context.scope, *context.lease_database, manner));
  context.scope.Spawn(context.tenure.Keep(context.scope, *context.lease_database));
  co_return journal;
}

}  // namespace cellsync
