// Commands that change what a daemon relies on take a term of their own.
#pragma once

#include <memory>

#include "daemon/context/context.h"

namespace cellsync {

// Keeps daemons on standby until the command ends, and gives a producer for the journal. One that
// has died is waited out.
Task<StatusOr<std::unique_ptr<Producer>>> TakeLease(
    Context& context, Tenure::Manner manner = Tenure::Manner::kRefuse);

}  // namespace cellsync
