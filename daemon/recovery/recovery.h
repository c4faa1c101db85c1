// How a term starts. There is no other way to recover, so every start exercises this one.
#pragma once

#include "core/redis/outcome_writer.h"
#include "daemon/recovery/rebuild.h"
#include "daemon/stores/installation.h"

namespace cellsync {

// Appends a claim. Returns its place, with the entry id of `stored`; only reading it back proves
// it.
Task<StatusOr<Position>> AppendClaim(Stores& stores, Producer& journal, const Position& stored);

// Waits for the sessions in any turn, appends a claim, and flushes the journal up to it.
// `installation` is then as of the claim, and its turn is closed. `accepts_lost_writes` is as in
// Flush.
Task<Status> ClaimAndFlush(Stores& stores, Producer& journal, Installation& installation,
                           bool accepts_lost_writes = false);

// Whether the journal from `start` on may continue the server's position up to `head`.
bool IsSound(const Standing& standing, const Position& head, int64_t start);
// Puts out the cells that would keep a term waiting: those that are silent, far behind, or need a
// rebuild that no other server does.
Task<Status> LeaveOutSlowCells(Stores& stores, const Installation& installation);
// Has the server rebuilt, and keeps readers off it until then.
Task<Status> Condemn(Stores& stores, const RebuildTarget& target);
// Waits while someone else, such as `cellsync replay`, rebuilds it.
Task<StatusOr<Standing>> AwaitOtherRebuild(Stores& stores, Follower& follower,
                                           uint64_t installation);

// Brings the sound followers to PostgreSQL's position, which is a claim. Returns the others, which
// are left empty of any position and not ready.
Task<StatusOr<std::vector<RebuildTarget>>> CatchUpSound(Stores& stores,
                                                        const Installation& installation);

// Brings every Redis follower that is not out to PostgreSQL's position, which is a claim: the sound
// ones from the journal, and the others by rebuilding them.
Task<Status> MendFollowers(Stores& stores, const Installation& installation,
                           const RebuildOptions& options);

// What common knows of the ids, once it has been mended.
struct IdState {
  uint64_t count = 0;
  Withheld withheld{};
};
Task<StatusOr<IdState>> ReadIdState(Stores& stores, const Installation& installation);

}  // namespace cellsync
