#pragma once

#include <functional>
#include <vector>

#include "core/redis/fetch.h"
#include "daemon/stores/stores.h"

namespace cellsync {

using StandingTest = std::function<bool(const Standing&)>;

// One round trip to each server concerned. A read from a server that fails `is_expected` is void,
// and a surprise.
Task<Status> FetchFacts(Stores& stores, const Fetch& fetch, const StandingTest& is_expected,
                        Facts& facts);

}  // namespace cellsync
