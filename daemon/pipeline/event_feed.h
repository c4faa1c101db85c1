// The event topics from the stored offsets on: each record once, and none skipped.
#pragma once

#include <memory>
#include <vector>

#include "daemon/pipeline/stores.h"

namespace cellsync {

class EventFeed : public Pinned {
 public:
  EventFeed(Stores& stores, Cursors stored) : stores_(stores), stored_(std::move(stored)) {}

  // Unsafe if a topic lacks the next offset.
  Task<Status> Open();
  StatusOr<std::vector<EventRecord>> Poll(size_t most);
  Signal& Arrivals() { return consumer_->Arrivals(); }

  // Where the topics end now. A surprise if one has gained partitions, or lost records already
  // read.
  Task<StatusOr<Cursors>> ReadEnds();

 private:
  Task<Status> OpenTopic(size_t topic);

  Stores& stores_;
  Cursors stored_;
  std::unique_ptr<Consumer> consumer_;
  std::vector<std::vector<Cursor>> cursors_;  // By topic and partition.
};

}  // namespace cellsync
