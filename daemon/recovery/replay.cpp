#include "daemon/recovery/replay.h"

#include <algorithm>

#include "daemon/recovery/catch_up.h"

namespace cellsync {
namespace {

constexpr int kAttempts = 5;

// They are caught up along with common, or it could show an outcome before a cell has its rows. The
// other cells count as out.
Task<StatusOr<std::vector<Lagging>>> OtherSoundServers(Stores& stores,
                                                       const std::vector<size_t>& rebuilt,
                                                       const Position& snapshot) {
  CO_ASSIGN_OR_RETURN(const auto standings,
                      co_await LookAtFollowers(stores, snapshot.installation));
  std::vector<Lagging> others;
  for (const auto& follower : stores.followers) {
    const Standing& standing = standings[follower->Server()];
    const bool is_sound =
        standing.position && standing.position->epoch == snapshot.epoch && !standing.has_old_format;
    if (std::ranges::count(rebuilt, follower->Server()) > 0) continue;
    if (is_sound) {
      others.push_back({.follower = follower.get(), .position = *standing.position});
    } else if (stores.config.topology.HasOnlyCells(follower->Server())) {
      stores.out.insert(follower->Server());
    }
  }
  co_return others;
}

Task<Status> TryReplay(Stores& stores, const Installation& installation,
                       const std::vector<size_t>& servers, const RebuildOptions& options) {
  const uint64_t id = installation.stored.position.installation;
  stores.out.clear();
  CO_RETURN_IF_ERROR((co_await LookAtFollowers(stores, id)).status());
  CO_RETURN_IF_ERROR((co_await JournalEnd(stores)).status());
  std::vector<RebuildTarget> targets;
  for (Follower* follower : InOrderOfApplying(stores)) {
    if (std::ranges::count(servers, follower->Server()) == 0) continue;
    const std::string token = Follower::TokenText(id, stores.scope.Clock().Random(), 0);
    CO_RETURN_IF_ERROR(co_await follower->Seize(token));
    targets.push_back({.follower = follower, .judged = token});
  }
  std::vector<Lagging> lagging;
  if (std::ranges::count(servers, stores.config.topology.common) > 0) {
    CO_ASSIGN_OR_RETURN(lagging,
                        co_await OtherSoundServers(stores, servers, installation.stored.position));
    CO_ASSIGN_OR_RETURN(const int64_t end, co_await JournalEnd(stores));
    CO_RETURN_IF_ERROR(co_await CatchUp(stores, installation.model, lagging, end - 1));
  }
  CO_ASSIGN_OR_RETURN(const Position snapshot,
                      co_await Rebuild(stores, installation, targets, options));
  const size_t others = lagging.size();
  for (const RebuildTarget& target : targets)
    lagging.push_back({.follower = target.follower, .position = snapshot});
  CO_ASSIGN_OR_RETURN(const int64_t end, co_await JournalEnd(stores));
  CO_RETURN_IF_ERROR(co_await CatchUp(stores, installation.model, lagging, end - 1));
  for (const Lagging& one : std::span(lagging).subspan(others)) {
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
                    const std::vector<size_t>& servers, const RebuildOptions& given) {
  RebuildOptions options = given;
  options.outcomes_as_of = stores.scope.Clock().Now();
  Status status;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    status = co_await TryReplay(stores, installation, servers, options);
    if (!IsSurprise(status)) break;
  }
  stores.out.clear();
  co_return status;
}

}  // namespace cellsync
