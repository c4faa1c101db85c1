#include "daemon/recovery/replay.h"

#include <algorithm>

#include "daemon/recovery/catch_up.h"

namespace cellsync {
namespace {

constexpr int kAttempts = 5;

Task<Status> TryReplay(Stores& stores, const Installation& installation,
                       const std::vector<size_t>& servers, const RebuildOptions& options) {
  const uint64_t id = installation.stored.position.installation;
  CO_RETURN_IF_ERROR((co_await LookAtFollowers(stores, id)).status());
  CO_RETURN_IF_ERROR((co_await JournalEnd(stores)).status());
  std::vector<RebuildTarget> targets;
  for (Follower* follower : InOrderOfApplying(stores)) {
    if (std::ranges::count(servers, follower->Server()) == 0) continue;
    const std::string token = Follower::TokenText(id, stores.scope.Clock().Random(), 0);
    CO_RETURN_IF_ERROR(co_await follower->Seize(token));
    targets.push_back({.follower = follower, .judged = token});
  }
  CO_ASSIGN_OR_RETURN(const Position snapshot,
                      co_await Rebuild(stores, installation, targets, options));
  std::vector<Lagging> lagging;
  lagging.reserve(targets.size());
  for (const RebuildTarget& target : targets)
    lagging.push_back({.follower = target.follower, .position = snapshot});
  CO_ASSIGN_OR_RETURN(const int64_t end, co_await JournalEnd(stores));
  CO_RETURN_IF_ERROR(co_await CatchUp(stores, installation.model, lagging, end - 1));
  for (const Lagging& one : lagging) {
    if (one.lost || snapshot.offset >= end) {
      co_return Unsafe(
          "the journal {} does not continue PostgreSQL's position; see `cellsync reset`",
          stores.config.JournalTopic());
    }
    CO_RETURN_IF_ERROR(co_await MarkReady(stores, installation, *one.follower, one.position));
  }
  co_return OkStatus();
}

}  // namespace

Task<Status> Replay(Stores& stores, const Installation& installation,
                    const std::vector<size_t>& servers, const RebuildOptions& options) {
  Status status;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    status = co_await TryReplay(stores, installation, servers, options);
    if (!IsSurprise(status)) break;
  }
  co_return status;
}

}  // namespace cellsync
