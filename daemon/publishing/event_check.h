#pragma once

#include <string>

#include "daemon/context/context.h"
#include "daemon/terminal/event_input.h"

namespace cellsync {

// Names each line that would be rejected on this topic whatever the rows are. If there is one, the
// answer is no.
Task<Status> CheckEvents(Context& context, const std::string& topic, EventInput& input);

}  // namespace cellsync
