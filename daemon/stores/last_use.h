// When keys were last used. Redis knows, but takes `verify` for a user too. So that notes what
// Redis said before, with the time that it ran, and a use within that time does not count.
#pragma once

#include "daemon/stores/follower.h"

namespace cellsync {

struct IdleTimes {
  int64_t now = 0;                              // In seconds, by the server's clock.
  std::vector<std::optional<int64_t>> seconds;  // Give or take one. Unset: there is no such key.
};

Task<StatusOr<IdleTimes>> ReadIdleTimes(Redis& redis, const OwnKeys& keys,
                                        const std::vector<std::string>& names);

// The notes of one `verify` on one server. Without them rows only stay longer, so a server that
// does not take them is no error.
class IdleNotes {
 public:
  // `run` tells them from the notes of another.
  IdleNotes(Redis& redis, OwnKeys keys, uint64_t run)
      : redis_(redis),
        keys_(std::move(keys)),
        draft_(fmt::format("{}:{}", keys_.IdleNotes(), run)) {}

  // Before the keys are read.
  Task<Status> Add(const std::vector<std::string>& names);
  // After the last read. They take the place of the earlier notes.
  Task<Status> Finish();

 private:
  Redis& redis_;
  const OwnKeys keys_;
  const std::string draft_;
  std::optional<int64_t> began_;
};

}  // namespace cellsync
