#pragma once

#include <vector>

#include "core/placement/placement.h"

namespace cellsync {

// Roughly the memory that these rows take in Redis, with all that follows from them, by server.
std::vector<double> Footprint(const Model& model, const Placement& placement, const Table& table,
                              const std::vector<Row>& rows);

}  // namespace cellsync
