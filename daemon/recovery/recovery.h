// How a term starts. There is no other way to recover, so every start exercises this one.
#pragma once

#include "daemon/recovery/rebuild.h"
#include "daemon/stores/stores.h"

namespace cellsync {

// Appends a claim. Returns its place, with the entry id of `stored`; only reading it back proves
// it.
Task<StatusOr<Position>> AppendClaim(Stores& stores, Producer& journal, const Position& stored);

// Waits for the sessions in any turn, appends a claim, and flushes the journal up to it.
// `installation` is then as of the claim, and its turn is closed. `accepts_lost_writes` is as in
// Flush.
Task<Status> ClaimAndFlush(Stores& stores, Producer& journal, Installation& installation,
                           bool accepts_lost_writes = false);

// Brings the sound followers to PostgreSQL's position, which is a claim. Returns the others, which
// are left empty of any position and not ready.
Task<StatusOr<std::vector<RebuildTarget>>> CatchUpSound(Stores& stores,
                                                        const Installation& installation);

// Brings every Redis follower to PostgreSQL's position, which is a claim: the sound ones from the
// journal, and the others by rebuilding them.
Task<Status> MendFollowers(Stores& stores, const Installation& installation,
                           const RebuildOptions& options);

// How many ids common remembers, once it has been mended.
Task<StatusOr<uint64_t>> ReadIdCount(Stores& stores, const Installation& installation);

}  // namespace cellsync
