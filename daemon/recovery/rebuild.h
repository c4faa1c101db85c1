// Replay: makes Redis servers a pure function of one PostgreSQL snapshot.
#pragma once

#include <functional>
#include <vector>

#include "core/keyspace/amendment.h"
#include "daemon/stores/installation.h"

namespace cellsync {

struct RebuildTarget {
  Follower* follower = nullptr;
  Value judged{};  // Its position key when it was found wanting.
};

struct RebuildOptions {
  // If set, the servers hold the snapshot's rows under an earlier model, and only this is done.
  const Amendment* amendment = nullptr;
  // If set, the server is common and holds the snapshot's rows, and only its ids are loaded anew.
  bool only_ids = false;
  // Outcomes get their keys back as they were at this time. Without it, the newest ones do however
  // old they are: common may have been lost before it had them, with their clients still waiting.
  std::optional<absl::Time> outcomes_as_of{};
  std::function<void(int64_t rows, int64_t expected)> on_progress{};
};

// Leaves the servers at the snapshot's position, which it returns. They are not ready, unless an
// amendment keeps them so. While it works each holds a token in place of a position, which moves
// with every write: whoever else writes there makes this a surprise.
Task<StatusOr<Position>> Rebuild(Stores& stores, const Installation& installation,
                                 const std::vector<RebuildTarget>& targets,
                                 const RebuildOptions& options);

}  // namespace cellsync
