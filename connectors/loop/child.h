// Runs another program, with this one's standard input, output and error.
#pragma once

#include <string>
#include <vector>

#include "connectors/loop/loop.h"

namespace cellsync {

// Gives its exit status, or as a shell does 128 plus the signal that ended it. Until then, SIGTERM
// is passed on to it. Invalid if it cannot be started.
Task<StatusOr<int>> RunChild(Loop& loop, std::vector<std::string> command);

}  // namespace cellsync
