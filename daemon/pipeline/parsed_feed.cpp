#include "daemon/pipeline/parsed_feed.h"

#include "core/events/parse.h"

namespace cellsync {
namespace {

constexpr size_t kMostAheadBytes = size_t{3} << 20U;
constexpr size_t kBytesInOneTurn = size_t{256} << 10U;

}  // namespace

std::optional<Event> ParsedFeed::Next() {
  if (ahead_.empty()) return Parse();
  std::optional<Event> event = std::move(ahead_.front());
  ahead_.pop_front();
  ahead_bytes_ -= event->bytes;
  return event;
}

void ParsedFeed::Rewind(size_t topic, int32_t partition, const Cursor& cursor) {
  std::erase_if(ahead_, [&](const Event& event) {
    const bool goes = event.record.topic == topic && event.record.partition == partition;
    if (goes) ahead_bytes_ -= event.bytes;
    return goes;
  });
  records_.Rewind(topic, partition, cursor);
}

std::optional<Event> ParsedFeed::Parse() {
  while (std::optional<EventRecord> record = records_.Next()) {
    const std::pair source(record->topic, record->partition);
    const auto held_up = held_up_from_.find(source);
    if (held_up != held_up_from_.end() && record->offset >= held_up->second) continue;
    const TopicLimits& limits = stores_.config.LimitsOf(stores_.config.topics[record->topic]);
    Event event = ParseEvent(model_, parser_, *std::move(record), limits);
    if (event.fault && event.fault->code == Code::kUnknownColumn) doubts_schema_ = true;
    if (!event.is_held_up) return event;
    held_up_from_[source] = event.record.offset;
  }
  return std::nullopt;
}

Task<Status> ParsedFeed::ParseAhead(const Future<Status>& awaited) {
  while (ahead_bytes_ < kMostAheadBytes) {
    CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(absl::ZeroDuration()));
    if (awaited.IsSet()) break;
    const size_t goal = ahead_bytes_ + kBytesInOneTurn;
    while (ahead_bytes_ < goal) {
      std::optional<Event> event = Parse();
      if (!event) co_return OkStatus();
      ahead_bytes_ += event->bytes;
      ahead_.push_back(*std::move(event));
    }
  }
  co_return OkStatus();
}

}  // namespace cellsync
