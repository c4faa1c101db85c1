#pragma once

#include "core/events/event.h"
#include "core/values/json.h"

namespace cellsync {

// Reads a call's `args`, which may be null, into its assignments.
Fault ParseArguments(const Json* arguments, Op& call);

}  // namespace cellsync
