#include <span>

#include "connectors/kafka/handle.h"

namespace cellsync {
namespace {

// A member has to subscribe to something. That is paused, and never read here.
void OnRebalance(rd_kafka_t* raw, rd_kafka_resp_err_t change,
                 rd_kafka_topic_partition_list_t* partitions, void* shared) {
  const bool given = change == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
  if (given) static_cast<KafkaHandle::Shared*>(shared)->has_joined = true;
  for (rd_kafka_topic_partition_t& partition : std::span(partitions->elems, partitions->cnt))
    partition.offset = RD_KAFKA_OFFSET_END;
  rd_kafka_error_t* error = given ? rd_kafka_incremental_assign(raw, partitions)
                                  : rd_kafka_incremental_unassign(raw, partitions);
  if (error != nullptr) rd_kafka_error_destroy(error);
  if (given) rd_kafka_pause_partitions(raw, partitions);
}

class KafkaMembership final : public Membership {
 public:
  explicit KafkaMembership(std::unique_ptr<KafkaHandle> handle) : handle_(std::move(handle)) {
    handle_->Serve([this] { Drain(); });
  }

  void Commit(const Cursors& cursors) override {
    if (cursors.empty()) return;
    const PartitionList list(rd_kafka_topic_partition_list_new(static_cast<int>(cursors.size())));
    for (const auto& [partition, cursor] : cursors) {
      rd_kafka_topic_partition_list_add(list.get(), partition.topic.c_str(), partition.number)
          ->offset = cursor.next;
    }
    rd_kafka_commit(handle_->Raw(), list.get(), 1);
  }

 private:
  void Drain() {
    do {
      const KafkaMessage message(rd_kafka_consumer_poll(handle_->Raw(), 0));
      if (message && message->err != RD_KAFKA_RESP_ERR_NO_ERROR)
        WarnRarely(Message(handle_->Trouble(message->err)));
    } while (rd_kafka_queue_length(handle_->Queue()) > 0);
  }

  std::unique_ptr<KafkaHandle> handle_;
};

}  // namespace

StatusOr<std::unique_ptr<Membership>> NewKafkaMembership(Loop& loop, const KafkaSettings& settings,
                                                         const std::string& journal) {
  // With this strategy a member that joins does not interrupt another's commits.
  const KafkaHandle::Recipe recipe{
      .defaults = {{"session.timeout.ms", "6000"},
                   {"heartbeat.interval.ms", "500"},
                   {"client.id", ProcessName()}},
      .fixed = {{"group.id", settings.group},
                {"enable.auto.commit", "false"},
                {"partition.assignment.strategy", "cooperative-sticky"}},
      .adjust = [](rd_kafka_conf_t* conf) { rd_kafka_conf_set_rebalance_cb(conf, OnRebalance); },
      .leaves_group = true};
  ASSIGN_OR_RETURN(auto handle, KafkaHandle::Open(loop, settings, recipe));
  const PartitionList topics(rd_kafka_topic_partition_list_new(1));
  rd_kafka_topic_partition_list_add(topics.get(), journal.c_str(), RD_KAFKA_PARTITION_UA);
  if (const auto error = rd_kafka_subscribe(handle->Raw(), topics.get()))
    return handle->Trouble(error);
  return std::make_unique<KafkaMembership>(std::move(handle));
}

}  // namespace cellsync
