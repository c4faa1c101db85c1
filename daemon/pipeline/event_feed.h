// The event topics from the stored offsets on: each record once, and none skipped.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "daemon/stores/installation.h"

namespace cellsync {

// Unsafe if Kafka may drop some of the topic's events without a trace.
Status CheckNotCompacted(const std::string& topic, TopicSettings settings);

class EventFeed : public Pinned {
 public:
  EventFeed(Stores& stores, Cursors stored) : stores_(stores), stored_(std::move(stored)) {}

  // Unsafe if a topic is compacted, or lacks the next offset.
  Task<Status> Open();
  // Keeps a limited amount of records at hand.
  Task<Status> Run();
  std::optional<EventRecord> Next();
  // Drops what it has of the partition, and reads it again from `cursor`.
  void Rewind(size_t topic, int32_t partition, const Cursor& cursor);
  // Notified when there may be a next one.
  Signal& Arrivals() { return arrivals_; }

  // Unsafe if a topic is compacted.
  Task<Status> CheckSettings();

  // Where the topics end now. A surprise if one has gained partitions, or lost records already
  // read.
  Task<StatusOr<Cursors>> ReadEnds();

 private:
  // Whenever a partition is assigned, its last record is read again first.
  struct Reading {
    Cursor cursor;
    bool awaits_last = false;
    bool has_moved = false;  // Since the term began.
  };

  Task<Status> AssignAll();
  Status Locate(size_t topic, const std::vector<int64_t>& starts, const std::vector<int64_t>& ends);
  Task<Status> StartOver();
  Status Accept(std::vector<EventRecord> records);
  Status Gap(size_t topic, size_t partition, std::string_view cause) const;

  Stores& stores_;
  Cursors stored_;
  std::unique_ptr<Consumer> consumer_;
  std::vector<std::vector<Reading>> readings_;  // By topic and partition.
  std::deque<EventRecord> records_;
  size_t bytes_ = 0;
  bool is_rewound_ = false;
  Signal arrivals_;
  Signal room_;
};

}  // namespace cellsync
