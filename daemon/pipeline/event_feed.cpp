#include "daemon/pipeline/event_feed.h"

namespace cellsync {
namespace {

Status Gap(const std::string& topic, size_t partition, std::string_view cause) {
  return Unsafe(
      "topic {} partition {} {}. cellsync never skips events by itself: `cellsync reset --from "
      "latest` or `--from TIME` goes on without them",
      topic, partition, cause);
}

}  // namespace

Task<Status> EventFeed::Open() {
  CO_ASSIGN_OR_RETURN(consumer_, stores_.connectors.NewConsumer(stores_.config.topics));
  for (size_t topic = 0; topic < stores_.config.topics.size(); ++topic)
    CO_RETURN_IF_ERROR(co_await OpenTopic(topic));
  co_return OkStatus();
}

Task<Status> EventFeed::OpenTopic(size_t topic) {
  const std::string& name = stores_.config.topics[topic];
  Cluster& cluster = *stores_.cluster;
  CO_ASSIGN_OR_RETURN(const auto starts,
                      co_await Persist(stores_.scope, [&] { return cluster.Starts(name); }));
  CO_ASSIGN_OR_RETURN(const auto ends,
                      co_await Persist(stores_.scope, [&] { return cluster.Ends(name); }));
  if (stored_.contains({.topic = name, .number = static_cast<int32_t>(starts.size())})) {
    co_return Gap(name, starts.size(), "is gone, so the topic has been made anew");
  }
  std::vector<Cursor>& cursors = cursors_.emplace_back();
  for (size_t partition = 0; partition < std::min(starts.size(), ends.size()); ++partition) {
    const auto number = static_cast<int32_t>(partition);
    const Cursor& cursor = cursors.emplace_back(stored_[{.topic = name, .number = number}]);
    if (cursor.next < starts[partition]) {
      co_return Gap(name, partition,
                    fmt::format("has lost offsets {} to {}, which were never read", cursor.next,
                                starts[partition] - 1));
    }
    if (cursor.next > ends[partition]) {
      co_return Gap(name, partition,
                    fmt::format("ends at offset {}, though it was read up to {}, so it has been "
                                "made anew or cut short",
                                ends[partition], cursor.next));
    }
    // The last record is read again, to see that it is still the same.
    CO_RETURN_IF_ERROR(consumer_->Assign(
        topic, number, cursor.last >= starts[partition] ? cursor.last : cursor.next));
  }
  co_return OkStatus();
}

StatusOr<std::vector<EventRecord>> EventFeed::Poll(size_t most) {
  std::vector<EventRecord> fresh;
  while (fresh.empty()) {
    ASSIGN_OR_RETURN(std::vector<EventRecord> records, consumer_->Poll(most));
    if (records.empty()) break;
    for (EventRecord& record : records) {
      Cursor& cursor = cursors_.at(record.topic).at(record.partition);
      if (!record.marks_end && record.offset == cursor.last &&
          record.published_ms != cursor.last_published_ms) {
        return Gap(
            stores_.config.topics[record.topic], record.partition,
            fmt::format(
                "has another record at offset {} than it had, so the topic has been made anew",
                record.offset));
      }
      const int64_t next = record.marks_end ? record.offset : record.offset + 1;
      if (next <= cursor.next) continue;
      cursor.next = next;
      fresh.push_back(std::move(record));
    }
  }
  return fresh;
}

Task<StatusOr<Cursors>> EventFeed::ReadEnds() {
  Cursors all;
  for (size_t topic = 0; topic < cursors_.size(); ++topic) {
    const std::string& name = stores_.config.topics[topic];
    const std::vector<Cursor> read = cursors_[topic];
    const auto ends = co_await Persist(stores_.scope, [&] { return stores_.cluster->Ends(name); });
    // The next term flushes what has been decided, and then stops with the cause.
    if (IsUnsafe(ends.status())) co_return Surprise("{}", Message(ends.status()));
    CO_RETURN_IF_ERROR(ends.status());
    if (ends->size() != read.size())
      co_return Surprise("topic {} now has {} partitions", name, ends->size());
    for (size_t partition = 0; partition < read.size(); ++partition) {
      if ((*ends)[partition] < read[partition].next)
        co_return Surprise("topic {} has become shorter", name);
      all[{.topic = name, .number = static_cast<int32_t>(partition)}].next = (*ends)[partition];
    }
  }
  co_return all;
}

}  // namespace cellsync
