#pragma once

#include <vector>

#include "daemon/recovery/rebuild.h"

namespace cellsync {

// Rebuilds these servers and catches them up. It takes no term: an active daemon sees the tokens as
// a surprise, and waits for them to go.
Task<Status> Replay(Stores& stores, const Installation& installation,
                    const std::vector<size_t>& servers, const RebuildOptions& options);

}  // namespace cellsync
