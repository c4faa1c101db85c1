// Commands that change what a daemon relies on take a term of their own.
#pragma once

#include <functional>
#include <memory>

#include "daemon/context/context.h"

namespace cellsync {

// Holds the journal's partition, which keeps daemons on standby until it is destroyed.
struct Lease {
  std::unique_ptr<Membership> membership;
  std::unique_ptr<Producer> journal;
};

// Unsafe if a daemon is active. One that has died is waited out.
Task<StatusOr<Lease>> TakeLease(Context& context);

// The stored state with the model that it was stored for, aimed at the tables as they are now.
Task<StatusOr<Installation>> ReadInstallationAsStored(Context& context);

// Stores `next` in a new epoch, which shuts out all that was planned before and leaves every Redis
// follower unsound. `also` runs in the same transaction. A surprise unless PostgreSQL is at
// `expected`. The tables count as they stand, with what `next.turn` has written; the caller sees to
// it that Redis gets that, and that `next.cursors` are past the turn's events.
Task<Status> BeginEpoch(Context& context, const Position& expected, Stored& next,
                        const std::function<Status(Sql&)>& also);

// Lets sessions take turns until a daemon starts.
Task<Status> OpenIdleTurn(Context& context, const Installation& installation);

// Brings every Redis server to PostgreSQL's position, with a progress bar, and returns the rows
// loaded.
Task<StatusOr<int64_t>> LoadRedis(Context& context, const Installation& installation);

}  // namespace cellsync
