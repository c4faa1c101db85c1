#pragma once

#include "core/journal/entry.h"

namespace cellsync {

// About how many times its own bytes a small row takes in Redis, with all that is derived from it.
constexpr size_t kRedisBytesForOne = 12;

// A row takes at most about this, and this many times its own bytes.
constexpr size_t kRedisBytesBesideRow = 500;
constexpr size_t kRedisCopiesOfRow = 2;

// More than the memory that an entry adds to all the Redis servers together, as a rule.
size_t GrowthOf(const Model& model, const Entry& entry);

}  // namespace cellsync
