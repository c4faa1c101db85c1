#pragma once

#include <absl/time/time.h>

#include <string>

#include "connectors/loop/runtime.h"
#include "core/base/errors.h"
#include "core/resp/commands.h"

namespace cellsync {

// One connection to one server, which is a master and does not evict.
class Redis : public Pinned {
 public:
  // One reply for each command, but none for those that a MULTI queues; calls may overlap. Connects
  // if need be. Unavailable means that the server is out of reach, loading or full, and says
  // nothing of whether the commands ran.
  virtual Task<StatusOr<Replies>> Send(const Commands& commands) = 0;
  // The same, but only on the connection that the last Send used: a WATCH is lost with it.
  virtual Task<StatusOr<Replies>> Continue(const Commands& commands) = 0;

  // Equal for connections to the same database of the same server. Known after the first Send.
  virtual std::string Identity() const = 0;
};

// The value of a line in INFO's reply.
std::string InfoField(std::string_view info, std::string_view name);
// How long the server has spent on EXEC in all. `info` has the commandstats section.
absl::Duration ExecTime(std::string_view info);
// `info` has the memory section.
Status CheckEviction(std::string_view server, std::string_view info);

}  // namespace cellsync
