#include <map>
#include <utility>

#include "connectors/kafka/handle.h"

namespace cellsync {
namespace {

class KafkaProducer final : public TopicProducer {
 public:
  KafkaProducer(Scope& scope, std::unique_ptr<KafkaHandle> handle, const std::string& topic,
                std::optional<std::string> key)
      : scope_(scope),
        handle_(std::move(handle)),
        topic_(rd_kafka_topic_new(handle_->Raw(), topic.c_str(), nullptr)),
        key_(std::move(key)),
        on_end_(scope.OnEnd([this] { Abandon(); })) {
    handle_->Serve([this] { TakeReports(); });
    handle_->FindLeaders(topic);
  }

  ~KafkaProducer() override {
    rd_kafka_purge(handle_->Raw(), RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT |
                                       RD_KAFKA_PURGE_F_NON_BLOCKING);
  }

  Future<StatusOr<int64_t>> SendWith(const Headers& headers,
                                     std::optional<std::string_view> value) override {
    return Produce(key_ ? RD_KAFKA_PARTITION_UA : 0, key_, headers, value);
  }

  Future<StatusOr<int64_t>> SendKeyed(const std::optional<std::string>& key,
                                      std::string_view value) override {
    return Produce(RD_KAFKA_PARTITION_UA, key, {}, value);
  }

 private:
  Future<StatusOr<int64_t>> Produce(int32_t partition, const std::optional<std::string>& key,
                                    const Headers& headers, std::optional<std::string_view> value) {
    Future<StatusOr<int64_t>> result(scope_.Clock());
    if (scope_.Ended()) {
      result.Set(scope_.Alive());
      return result;
    }
    // A number, since a report may outlive its entry here.
    void* ticket = reinterpret_cast<void*>(++sent_);
    std::vector<rd_kafka_vu_t> fields = {
        {.vtype = RD_KAFKA_VTYPE_RKT, .u = {.rkt = topic_.get()}},
        {.vtype = RD_KAFKA_VTYPE_PARTITION, .u = {.i32 = partition}},
        {.vtype = RD_KAFKA_VTYPE_MSGFLAGS, .u = {.i = RD_KAFKA_MSG_F_COPY}},
        {.vtype = RD_KAFKA_VTYPE_OPAQUE, .u = {.ptr = ticket}}};
    const auto add_bytes = [&](rd_kafka_vtype_t type, std::string_view bytes) {
      fields.push_back(
          {.vtype = type, .u = {.mem = {const_cast<char*>(bytes.data()), bytes.size()}}});
    };
    if (key) add_bytes(RD_KAFKA_VTYPE_KEY, *key);
    if (value) add_bytes(RD_KAFKA_VTYPE_VALUE, *value);
    for (const auto& [name, text] : headers)
      fields.push_back({.vtype = RD_KAFKA_VTYPE_HEADER,
                        .u = {.header = {name.c_str(), text.data(), std::ssize(text)}}});
    if (const KafkaError error{rd_kafka_produceva(handle_->Raw(), fields.data(), fields.size())}) {
      result.Set(Failure(rd_kafka_error_code(error.get())));
    } else {
      pending_.emplace(sent_, result);
    }
    return result;
  }

  Status Failure(rd_kafka_resp_err_t error) const {
    if (error == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE)
      return Invalid("Kafka refuses a record of this size");
    return handle_->Trouble(error);
  }

  void TakeReports() {
    while (const KafkaEvent event{rd_kafka_queue_poll(handle_->Queue(), 0)}) {
      if (rd_kafka_event_type(event.get()) != RD_KAFKA_EVENT_DR) continue;
      while (const rd_kafka_message_t* report = rd_kafka_event_message_next(event.get())) {
        const auto waiting = pending_.extract(reinterpret_cast<uintptr_t>(report->_private));
        if (waiting.empty()) continue;
        waiting.mapped().Set(report->err == RD_KAFKA_RESP_ERR_NO_ERROR
                                 ? StatusOr<int64_t>(report->offset)
                                 : Failure(report->err));
      }
    }
  }

  void Abandon() {
    for (const auto& [ticket, result] : std::exchange(pending_, {})) result.Set(scope_.Alive());
  }

  Scope& scope_;
  std::unique_ptr<KafkaHandle> handle_;
  KafkaTopic topic_;
  const std::optional<std::string> key_;
  uintptr_t sent_ = 0;
  std::map<uintptr_t, Future<StatusOr<int64_t>>> pending_;
  std::shared_ptr<void> on_end_;
};

KafkaHandle::Recipe ProducerRecipe() {
  return {
      .type = RD_KAFKA_PRODUCER,
      .defaults = {{"linger.ms", "0"},
                   {"compression.type", "lz4"},
                   {"message.timeout.ms", "15000"},
                   {"partitioner", "murmur2_random"},
                   {"message.max.bytes", "67108864"}},
      .fixed = {{"enable.idempotence", "true"}, {"acks", "all"}},
      .adjust = [](rd_kafka_conf_t* conf) { rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_DR); }};
}

}  // namespace

StatusOr<std::unique_ptr<TopicProducer>> NewKafkaProducer(Loop& loop, Scope& scope,
                                                          const KafkaSettings& settings,
                                                          const std::string& topic,
                                                          std::optional<std::string> key) {
  KafkaHandle::Recipe recipe = ProducerRecipe();
  if (key) recipe.defaults["linger.ms"] = "2";
  ASSIGN_OR_RETURN(auto handle, KafkaHandle::Open(loop, settings, recipe));
  return std::make_unique<KafkaProducer>(scope, std::move(handle), topic, std::move(key));
}

StatusOr<std::unique_ptr<TopicProducer>> NewRequestProducer(Loop& loop, Scope& scope,
                                                            const KafkaSettings& settings,
                                                            const std::string& topic,
                                                            absl::Duration patience,
                                                            absl::Duration linger) {
  KafkaHandle::Recipe recipe = ProducerRecipe();
  recipe.defaults["message.timeout.ms"] = std::to_string(absl::ToInt64Milliseconds(patience));
  recipe.defaults["linger.ms"] = std::to_string(absl::ToInt64Milliseconds(linger));
  // Those that come meanwhile share the next request.
  recipe.defaults["max.in.flight"] = "1";
  // Each partition takes a request of its own. Without linger, the default spreads every batch over
  // all.
  recipe.defaults["sticky.partitioning.linger.ms"] = "10";
  // A batch that is too large would fail all its events.
  recipe.defaults["batch.size"] = "900000";
  ASSIGN_OR_RETURN(auto handle, KafkaHandle::Open(loop, settings, recipe));
  return std::make_unique<KafkaProducer>(scope, std::move(handle), topic, std::nullopt);
}

}  // namespace cellsync
