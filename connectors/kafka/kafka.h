// What the pipeline needs of Kafka.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "connectors/loop/scope.h"
#include "core/base/errors.h"
#include "core/events/event.h"
#include "core/journal/entry.h"

namespace cellsync {

class Producer : public Pinned {
 public:
  // Gives the record's offset. After an error the record may still have landed, or land later.
  // Invalid: it is too large.
  virtual Future<StatusOr<int64_t>> Send(std::string_view bytes) = 0;
};

using TopicSettings = std::map<std::string, std::string>;

// Reads committed records only, and never skips an offset.
class Consumer : public Pinned {
 public:
  // `topic` is an index into the list that the consumer was made with.
  virtual Status Assign(size_t topic, int32_t partition, int64_t offset) = 0;
  // Whatever has arrived, up to `most` records. An offset that is not there is a surprise.
  virtual StatusOr<std::vector<EventRecord>> Poll(size_t most) = 0;
  // Whether a topic may have been replaced since the partitions were assigned, so that what has
  // just been polled need not go on from what was polled before.
  virtual bool HasDoubt() const = 0;
  // Stops reading all partitions, and drops what has not been polled.
  virtual Status Unassign() = 0;
  // Notified when there may be something to poll.
  virtual Signal& Arrivals() = 0;
};

class Cluster : public Pinned {
 public:
  // By partition: the first offset that is kept, and the one after the last that can be read.
  // Unsafe if there is no such topic.
  virtual Task<StatusOr<std::vector<int64_t>>> Starts(std::string topic) = 0;
  virtual Task<StatusOr<std::vector<int64_t>>> Ends(std::string topic) = 0;
  // The first offset published at `time` or later, or else the end.
  virtual Task<StatusOr<std::vector<int64_t>>> OffsetsAt(std::string topic, absl::Time time) = 0;
  // The topic's settings, with "replicas" added.
  virtual Task<StatusOr<TopicSettings>> Describe(std::string topic) = 0;
  // Deletes the records below `offset` from a topic of one partition.
  virtual Task<Status> Trim(std::string topic, int64_t offset) = 0;
};

// A place in the daemons' consumer group, held until this is destroyed. It is for `status` and for
// lag monitors, and decides nothing.
class Membership : public Pinned {
 public:
  virtual void Commit(const Cursors& cursors) = 0;
};

}  // namespace cellsync
