// What a command does to begin an epoch, and to bring Redis to it.
#pragma once

#include <functional>

#include "daemon/context/context.h"

namespace cellsync {

// Returns once Redis has followed the last change of the tables. Unsafe if no daemon is active.
Task<Status> AwaitBuilt(Context& context);

// The stored state with the model that it was stored for, aimed at the tables as they are now.
Task<StatusOr<Installation>> ReadInstallationAsStored(Context& context, bool with_held_up = false);

// Stores `next` in a new epoch, which shuts out all that was planned before and leaves every Redis
// follower unsound. `also` runs in the same transaction. A surprise unless PostgreSQL is at
// `expected`. The tables count as they stand, with what `next.turn` has written; the caller sees to
// it that Redis gets that, and that `next.cursors` are past the turn's events.
Task<Status> StoreNewEpoch(Context& context, const Position& expected, Stored& next,
                           const std::function<Status(Sql&)>& also);

// Lets sessions take turns until a daemon starts.
Task<Status> OpenIdleTurn(Context& context, const Installation& installation);

// Brings every Redis server to PostgreSQL's position, with a progress bar, and returns the rows
// loaded.
Task<StatusOr<int64_t>> LoadRedis(Context& context, const Installation& installation);

}  // namespace cellsync
