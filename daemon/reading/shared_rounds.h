// Reads between two looks at a server's marks, which say whether it is ready and where it stands.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "daemon/stores/follower.h"

namespace cellsync {

struct Marks {
  // In the order in which AskForMarks asks. The position is last.
  enum Place : uint8_t { kReady, kPlacement, kFlushed, kPartlyReady };

  Replies before;
  Replies after;
  Standing standing;
};

struct MarkedReplies {
  std::shared_ptr<const Marks> marks;
  Replies replies;
};

Commands AskForMarks(const OwnKeys& keys);

Task<StatusOr<MarkedReplies>> AskBetweenMarks(Follower& server, const OwnKeys& keys,
                                              const Commands& commands);

// The marks cost more than most reads. So all who ask a server in one turn of the loop share them.
class SharedRounds : public Pinned {
 public:
  SharedRounds(Scope& scope, OwnKeys keys) : scope_(scope), keys_(std::move(keys)) {}

  // As AskBetweenMarks, for commands that can be repeated and have no MULTI.
  Task<StatusOr<MarkedReplies>> Ask(Follower& server, const Commands& commands);

 private:
  struct Asker {
    size_t commands = 0;
    Future<StatusOr<MarkedReplies>> answer;
  };
  struct Gathered {
    Commands commands;
    std::vector<Asker> askers;
  };

  Task<Status> Send(Follower& server);

  Scope& scope_;
  const OwnKeys keys_;
  std::map<const Follower*, Gathered> gathered_;
};

}  // namespace cellsync
