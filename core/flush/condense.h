#pragma once

#include <optional>
#include <vector>

#include "core/flush/dirty.h"

namespace cellsync {

// The same writes, with each merged into its row's write before it wherever no write between the
// two is in the way. Nullopt if no row is written twice.
std::optional<std::vector<RowWrite>> Condensed(const Model& model,
                                               const std::vector<RowWrite>& writes);

}  // namespace cellsync
