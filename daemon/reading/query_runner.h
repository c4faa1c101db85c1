#pragma once

#include "core/query/query_plan.h"
#include "core/query/results.h"
#include "daemon/reading/cache_reader.h"

namespace cellsync {

// Gives the result's rows to `sink` as they are found.
Task<Status> RunQuery(CacheReader& reader, const QueryPlan& plan, const Results::Sink& sink);

}  // namespace cellsync
