// In a Redis Cluster each role is one hash tag, and so one slot. Only the connection knows of it.
#pragma once

#include "core/resp/commands.h"

namespace cellsync {

// The commands with `tag` before each key and channel.
Commands Tagged(const Commands& commands, const std::string& tag);

}  // namespace cellsync
