// Brings Redis followers up to a place in the journal.
#pragma once

#include <vector>

#include "daemon/stores/installation.h"

namespace cellsync {

struct Lagging {
  Follower* follower = nullptr;
  Position position{};
  bool lost = false;  // The journal does not continue its position.
};

// Applies the journal up to offset `last`, moving each `position` along.
Task<Status> CatchUp(Stores& stores, const Model& model, std::vector<Lagging>& followers,
                     int64_t last);

// What a server says of the installation, and that it is ready.
Commands ReadyWrites(const Stores& stores, const Installation& installation, size_t server);
// Lets readers in, once the follower is at `position` or past it.
Task<Status> MarkReady(Stores& stores, const Installation& installation, Follower& follower,
                       Position position);

// Cells, then the finder, then common. None that is out.
std::vector<Follower*> InOrderOfApplying(const Stores& stores);

}  // namespace cellsync
