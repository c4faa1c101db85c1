// Waits for the sessions that write in a turn.
#pragma once

#include "connectors/loop/scope.h"
#include "connectors/postgres/database.h"

namespace cellsync {

// Told of the sessions at each look. If it returns false, the turn is left as it is.
using VisitorListener = std::function<bool(const std::vector<Visitor>&)>;

// Lets in those that have asked, then admits no more, and then waits until each has left or is
// past its limit. Cutting the turn off at a fixed time would fail writers that did no wrong.
Task<Status> DrainTurn(Scope& scope, Database& database, uint64_t turn,
                       const VisitorListener& listener);

}  // namespace cellsync
