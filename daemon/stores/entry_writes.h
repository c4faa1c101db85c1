// What each Redis server is sent for an entry.
#pragma once

#include <vector>

#include "core/redis/id_writer.h"
#include "daemon/stores/follower.h"

namespace cellsync {

// By server, and then by part.
using EntryWrites = std::vector<std::vector<Follower::PartWrites>>;

// The placement is the one before the entry. `ids` must be given the parts that common takes, in
// their order; without it, common's writes lack the ids.
void AddPartWrites(const Model& model, const Placement& placement, const Part& part, IdWriter* ids,
                   EntryWrites& writes);

}  // namespace cellsync
