// Copies rejected events from PostgreSQL to the dead-letter topic, each at least once. It stands
// apart from the pipeline, so trouble with that topic never holds up events.
#pragma once

#include <memory>

#include "daemon/context/context.h"

namespace cellsync {

class DeadLetters {
 public:
  explicit DeadLetters(Context& context) : context_(context) {}

  // Sends some of those that are stored and not yet sent, and returns how many.
  Task<StatusOr<size_t>> SendSome();

 private:
  Task<Status> Send(const std::vector<Row>& rows);
  Task<Status> StoreProgress();

  Context& context_;
  std::unique_ptr<TopicProducer> producer_;
  // The last `seq` of those that were sent, until that is stored. They are not sent again
  // meanwhile.
  Value sent_through_;
};

}  // namespace cellsync
