#include "daemon/stores/journal_reader.h"

namespace cellsync {
namespace {

constexpr absl::Duration kTimeout = absl::Seconds(20);

}  // namespace

Task<StatusOr<JournalRecord>> JournalReader::Next() {
  Scope& scope = stores_.scope;
  if (!consumer_) {
    CO_ASSIGN_OR_RETURN(consumer_, stores_.connectors.NewConsumer({stores_.config.JournalTopic()}));
    CO_RETURN_IF_ERROR(consumer_->Assign(0, 0, next_));
  }
  for (const absl::Duration deadline = scope.Clock().Elapsed() + kTimeout;
       scope.Clock().Elapsed() < deadline;) {
    CO_ASSIGN_OR_RETURN(std::vector<EventRecord> polled, consumer_->Poll(1));
    if (polled.empty()) {
      CO_RETURN_IF_ERROR(co_await scope.Wait(consumer_->Arrivals(), kTimeout));
    } else if (!polled[0].marks_end) {
      JournalRecord record{.offset = polled[0].offset,
                           .bytes = std::move(polled[0].payload).value_or(""),
                           .published_ms = polled[0].published_ms};
      next_ = record.offset + 1;
      co_return record;
    }
  }
  co_return Unavailable("Kafka at {} does not deliver journal record {}", stores_.config.brokers,
                        next_);
}

}  // namespace cellsync
