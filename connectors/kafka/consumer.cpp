#include <algorithm>

#include "connectors/kafka/handle.h"
#include "core/base/text.h"

namespace cellsync {
namespace {

constexpr const char* kWaitOption = "fetch.wait.max.ms";
constexpr int64_t kWaitMillis = 100;

rd_kafka_resp_err_t OnResponse(rd_kafka_t* raw, int /*socket*/, const char* /*broker_name*/,
                               int32_t broker, int16_t api, int16_t /*version*/,
                               int32_t /*request*/, size_t /*size*/, int64_t /*round_trip*/,
                               rd_kafka_resp_err_t error, void* /*context*/) {
  static_cast<KafkaHandle::Shared*>(rd_kafka_opaque(raw))
      ->fetches.NoteResponse(broker, api, error != RD_KAFKA_RESP_ERR_NO_ERROR,
                             absl::Nanoseconds(uv_hrtime()));
  return RD_KAFKA_RESP_ERR_NO_ERROR;
}

void WatchResponses(rd_kafka_conf_t* conf) {
  const auto on_new = [](rd_kafka_t* raw, const rd_kafka_conf_t*, void*, char*, size_t) {
    return rd_kafka_interceptor_add_on_response_received(raw, "cellsync", OnResponse, nullptr);
  };
  rd_kafka_conf_interceptor_add_on_new(conf, "cellsync", on_new, nullptr);
}

class KafkaConsumer final : public Consumer {
 public:
  KafkaConsumer(std::unique_ptr<KafkaHandle> handle, std::vector<std::string> topics,
                absl::Duration longest_wait)
      : handle_(std::move(handle)), topics_(std::move(topics)), longest_wait_(longest_wait) {
    handle_->Serve([this] { arrivals_.Notify(); });
  }

  Status Assign(size_t topic, int32_t partition, int64_t offset) override {
    if (assigned_->cnt == 0) handle_->State().fetches.Restart(longest_wait_);
    const PartitionList list(rd_kafka_topic_partition_list_new(1));
    rd_kafka_topic_partition_list_add(list.get(), topics_[topic].c_str(), partition)->offset =
        offset;
    rd_kafka_topic_partition_list_add(assigned_.get(), topics_[topic].c_str(), partition);
    const KafkaError error(rd_kafka_incremental_assign(handle_->Raw(), list.get()));
    if (partition == 0 && !knows_leaders_) handle_->FindLeaders(topics_[topic]);
    return error ? handle_->Trouble(rd_kafka_error_code(error.get())) : OkStatus();
  }

  bool HasDoubt() const override { return handle_->State().fetches.HasDoubt(); }

  Status Unassign() override {
    const PartitionList list =
        std::exchange(assigned_, PartitionList(rd_kafka_topic_partition_list_new(1)));
    const KafkaError error(rd_kafka_incremental_unassign(handle_->Raw(), list.get()));
    knows_leaders_ = true;
    // Polling frees what is now out of date.
    return error ? handle_->Trouble(rd_kafka_error_code(error.get())) : Poll(1).status();
  }

  StatusOr<std::vector<EventRecord>> Poll(size_t most) override {
    std::vector<EventRecord> records;
    std::vector<rd_kafka_message_t*> polled(most);
    do {
      const ssize_t count = rd_kafka_consume_batch_queue(handle_->Queue(), 0, polled.data(), most);
      const std::vector<KafkaMessage> messages(polled.begin(),
                                               polled.begin() + std::max<ssize_t>(count, 0));
      records.reserve(messages.size());
      for (const KafkaMessage& message : messages) {
        // librdkafka deals with trouble that concerns no topic, such as a lost connection.
        if (message->rkt == nullptr) continue;
        ASSIGN_OR_RETURN(records.emplace_back(), Convert(*message));
      }
    } while (records.empty() && rd_kafka_queue_length(handle_->Queue()) > 0);
    return records;
  }

  Signal& Arrivals() override { return arrivals_; }

 private:
  StatusOr<EventRecord> Convert(const rd_kafka_message_t& message) const {
    const std::string_view topic = rd_kafka_topic_name(message.rkt);
    EventRecord record{
        .topic = static_cast<size_t>(std::ranges::find(topics_, topic) - topics_.begin()),
        .partition = message.partition,
        .offset = message.offset,
        .marks_end = message.err == RD_KAFKA_RESP_ERR__PARTITION_EOF};
    if (record.marks_end) return record;
    // After some errors librdkafka would go on with the next records.
    if (message.err != RD_KAFKA_RESP_ERR_NO_ERROR) {
      return Surprise("reading {} partition {}: {}", topic, message.partition,
                      rd_kafka_message_errstr(&message));
    }
    record.published_ms = rd_kafka_message_timestamp(&message, nullptr);
    if (message.key != nullptr) {
      const std::string_view key(static_cast<const char*>(message.key), message.key_len);
      record.key_hash = TextHash()(key) | 1U;
    }
    if (message.payload != nullptr)
      record.payload.emplace(static_cast<const char*>(message.payload), message.len);
    return record;
  }

  Signal arrivals_;
  std::unique_ptr<KafkaHandle> handle_;
  const std::vector<std::string> topics_;
  const absl::Duration longest_wait_;
  PartitionList assigned_{rd_kafka_topic_partition_list_new(1)};
  bool knows_leaders_ = false;
};

}  // namespace

StatusOr<std::unique_ptr<Consumer>> NewKafkaConsumer(Loop& loop, const KafkaSettings& settings,
                                                     std::vector<std::string> topics) {
  // A full queue stalls fetching for a second, so it has to hold more than a second of events.
  const KafkaHandle::Recipe recipe{
      .defaults = {{"queued.min.messages", "250000"},
                   {"queued.max.messages.kbytes", "65536"},
                   // librdkafka unpacks all of a fetch at once, and that can be thousands of times
                   // its size. A broker sends a larger batch all the same, on its own.
                   {"fetch.max.bytes", "32768"},
                   {kWaitOption, std::to_string(kWaitMillis)},
                   {"fetch.error.backoff.ms", "100"}},
      // librdkafka assigns partitions only with a group's name; this consumer never joins it.
      .fixed = {{"group.id", settings.group},
                {"enable.auto.commit", "false"},
                {"enable.auto.offset.store", "false"},
                {"auto.offset.reset", "error"},
                {"enable.partition.eof", "true"},
                {"isolation.level", "read_committed"},
                // A consumer has no use for it, but `fetch.max.bytes` cannot be below it.
                {"message.max.bytes", "1000"}},
      .adjust = WatchResponses};
  const auto wait = settings.options.find(kWaitOption);
  const int64_t wait_millis =
      wait == settings.options.end() ? kWaitMillis : ToNumber(wait->second).value_or(0);
  ASSIGN_OR_RETURN(auto handle, KafkaHandle::Open(loop, settings, recipe));
  return std::make_unique<KafkaConsumer>(std::move(handle), std::move(topics),
                                         absl::Milliseconds(wait_millis));
}

}  // namespace cellsync
