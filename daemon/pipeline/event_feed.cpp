#include "daemon/pipeline/event_feed.h"

namespace cellsync {
namespace {

constexpr size_t kRecordsAtOnce = 64;
// Enough to keep up with the client's own thread. What it has queued is lost at each StartOver.
constexpr size_t kPollsInOneTurn = 1024;

}  // namespace

Status CheckNotCompacted(const std::string& topic, TopicSettings settings) {
  if (settings["cleanup.policy"].find("compact") == std::string::npos) return OkStatus();
  return Unsafe("topic {} is compacted, which drops events; set cleanup.policy=delete on it",
                topic);
}

// Where this term has read on, only the next can tell whether a record that counted is affected.
Status EventFeed::Gap(size_t topic, size_t partition, std::string_view cause) const {
  const std::string& name = stores_.config.topics[topic];
  const std::vector<Reading>& readings = readings_[topic];
  if (partition < readings.size() && readings[partition].has_moved)
    return Surprise("topic {} partition {} {}", name, partition, cause);
  return Unsafe(
      "topic {} partition {} {}. cellsync never skips events by itself: `cellsync reset --from "
      "latest` or `--from TIME` goes on without them",
      name, partition, cause);
}

Task<Status> EventFeed::Open() {
  CO_RETURN_IF_ERROR(co_await CheckSettings());
  CO_ASSIGN_OR_RETURN(consumer_, stores_.connectors.NewConsumer(stores_.config.topics));
  readings_.resize(stores_.config.topics.size());
  const Status status = co_await AssignAll();
  co_return status;
}

Task<Status> EventFeed::CheckSettings() {
  for (const std::string& topic : stores_.config.topics) {
    CO_ASSIGN_OR_RETURN(TopicSettings settings, co_await Persist(stores_.scope, [&] {
                          return stores_.cluster->Describe(topic);
                        }));
    CO_RETURN_IF_ERROR(CheckNotCompacted(topic, std::move(settings)));
  }
  co_return OkStatus();
}

Task<Status> EventFeed::AssignAll() {
  Cluster& cluster = *stores_.cluster;
  for (size_t topic = 0; topic < readings_.size(); ++topic) {
    const std::string& name = stores_.config.topics[topic];
    CO_ASSIGN_OR_RETURN(const auto starts,
                        co_await Persist(stores_.scope, [&] { return cluster.Starts(name); }));
    CO_ASSIGN_OR_RETURN(const auto ends,
                        co_await Persist(stores_.scope, [&] { return cluster.Ends(name); }));
    CO_RETURN_IF_ERROR(Locate(topic, starts, ends));
  }
  for (size_t topic = 0; topic < readings_.size(); ++topic) {
    for (int32_t partition = 0; partition < std::ssize(readings_[topic]); ++partition) {
      const auto& [cursor, awaits_last, has_moved] = readings_[topic][partition];
      CO_RETURN_IF_ERROR(
          consumer_->Assign(topic, partition, awaits_last ? cursor.last : cursor.next));
    }
  }
  co_return OkStatus();
}

Status EventFeed::Locate(size_t topic, const std::vector<int64_t>& starts,
                         const std::vector<int64_t>& ends) {
  const std::string& name = stores_.config.topics[topic];
  const size_t partitions = std::min(starts.size(), ends.size());
  std::vector<Reading>& readings = readings_[topic];
  if (partitions < readings.size() ||
      stored_.contains({.topic = name, .number = static_cast<int32_t>(partitions)}))
    return Gap(topic, partitions, "is gone, so the topic has been made anew");
  while (readings.size() < partitions)
    readings.push_back(
        {.cursor = stored_[{.topic = name, .number = static_cast<int32_t>(readings.size())}]});
  for (size_t partition = 0; partition < partitions; ++partition) {
    const Cursor& cursor = readings[partition].cursor;
    if (cursor.next < starts[partition]) {
      return Gap(topic, partition,
                 fmt::format("has lost offsets {} to {}, which were never read", cursor.next,
                             starts[partition] - 1));
    }
    if (cursor.next > ends[partition]) {
      return Gap(topic, partition,
                 fmt::format("ends at offset {}, though it was read up to {}, so it has been made "
                             "anew or cut short",
                             ends[partition], cursor.next));
    }
    readings[partition].awaits_last = cursor.last >= starts[partition];
  }
  return OkStatus();
}

Task<Status> EventFeed::Run() {
  for (size_t polls = 1;; ++polls) {
    CO_ASSIGN_OR_RETURN(std::vector<EventRecord> records, consumer_->Poll(kRecordsAtOnce));
    const bool is_dry = records.empty();
    const bool was_rewound = std::exchange(is_rewound_, false);
    const bool has_doubt = consumer_->HasDoubt() || was_rewound;
    if (!has_doubt) CO_RETURN_IF_ERROR(Accept(std::move(records)));
    if (has_doubt || bytes_ >= stores_.config.unread_bytes) {
      CO_RETURN_IF_ERROR(co_await StartOver());
    } else if (is_dry) {
      CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(consumer_->Arrivals()));
    } else if (polls % kPollsInOneTurn == 0) {
      CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(absl::ZeroDuration()));
    }
  }
}

// Also in place of a pause, during which a topic could be replaced unseen.
Task<Status> EventFeed::StartOver() {
  CO_RETURN_IF_ERROR(consumer_->Unassign());
  while (bytes_ > stores_.config.unread_bytes / 2)
    CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(room_));
  const Status status = co_await AssignAll();
  // The next term flushes what has been decided, and then stops with the cause.
  co_return IsUnsafe(status) ? Surprise("{}", Message(status)) : status;
}

Status EventFeed::Accept(std::vector<EventRecord> records) {
  const size_t held = records_.size();
  for (EventRecord& record : records) {
    Reading& reading = readings_.at(record.topic).at(record.partition);
    if (std::exchange(reading.awaits_last, false) && !reading.cursor.IsLast(record)) {
      return Gap(
          record.topic, record.partition,
          fmt::format(
              "has another record at offset {} than it had, so it has been made anew or cut short",
              reading.cursor.last));
    }
    const int64_t next = record.NextOffset();
    if (next <= reading.cursor.next) continue;
    reading.cursor.next = next;
    reading.has_moved = true;
    bytes_ += record.Bytes();
    records_.push_back(std::move(record));
  }
  // From the end, so that a partition's checksum is worked out once.
  for (size_t i = records_.size(); i > held; --i) {
    const EventRecord& record = records_[i - 1];
    Cursor& cursor = readings_[record.topic][record.partition].cursor;
    if (!record.marks_end && record.offset > cursor.last) cursor.SetLast(record);
  }
  if (records_.size() > held) arrivals_.Notify();
  return OkStatus();
}

std::optional<EventRecord> EventFeed::Next() {
  if (records_.empty()) return std::nullopt;
  EventRecord record = std::move(records_.front());
  records_.pop_front();
  bytes_ -= record.Bytes();
  if (bytes_ <= stores_.config.unread_bytes / 2) room_.Notify();
  return record;
}

void EventFeed::Rewind(size_t topic, int32_t partition, const Cursor& cursor) {
  std::erase_if(records_, [&](const EventRecord& record) {
    const bool goes = record.topic == topic && record.partition == partition;
    if (goes) bytes_ -= record.Bytes();
    return goes;
  });
  readings_.at(topic).at(partition).cursor = cursor;
  is_rewound_ = true;
  room_.Notify();
  consumer_->Arrivals().Notify();
}

Task<StatusOr<Cursors>> EventFeed::ReadEnds() {
  Cursors all;
  for (size_t topic = 0; topic < readings_.size(); ++topic) {
    const std::string& name = stores_.config.topics[topic];
    const std::vector<Reading> read = readings_[topic];
    const auto ends = co_await Persist(stores_.scope, [&] { return stores_.cluster->Ends(name); });
    // The next term flushes what has been decided, and then stops with the cause.
    if (IsUnsafe(ends.status())) co_return Surprise("{}", Message(ends.status()));
    CO_RETURN_IF_ERROR(ends.status());
    if (ends->size() != read.size())
      co_return Surprise("topic {} now has {} partitions", name, ends->size());
    for (size_t partition = 0; partition < read.size(); ++partition) {
      if ((*ends)[partition] < read[partition].cursor.next)
        co_return Surprise("topic {} has become shorter", name);
      all[{.topic = name, .number = static_cast<int32_t>(partition)}].next = (*ends)[partition];
    }
  }
  co_return all;
}

}  // namespace cellsync
