// What the four kinds of client share: a librdkafka instance whose queue wakes the loop.
#pragma once

#include <librdkafka/rdkafka.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "connectors/kafka/clients.h"
#include "connectors/kafka/fetch_watch.h"

namespace cellsync {

template <auto Destroy>
struct DestroyWith {
  template <typename T>
  void operator()(T* object) const {
    Destroy(object);
  }
};

using PartitionList = std::unique_ptr<rd_kafka_topic_partition_list_t,
                                      DestroyWith<rd_kafka_topic_partition_list_destroy>>;
using KafkaError = std::unique_ptr<rd_kafka_error_t, DestroyWith<rd_kafka_error_destroy>>;
using KafkaMessage = std::unique_ptr<rd_kafka_message_t, DestroyWith<rd_kafka_message_destroy>>;
using KafkaEvent = std::unique_ptr<rd_kafka_event_t, DestroyWith<rd_kafka_event_destroy>>;
using KafkaQueue = std::unique_ptr<rd_kafka_queue_t, DestroyWith<rd_kafka_queue_destroy>>;
using KafkaTopic = std::unique_ptr<rd_kafka_topic_t, DestroyWith<rd_kafka_topic_destroy>>;
using Metadata = std::unique_ptr<const rd_kafka_metadata_t, DestroyWith<rd_kafka_metadata_destroy>>;

// It blocks.
std::pair<rd_kafka_resp_err_t, Metadata> ReadMetadata(rd_kafka_t* instance,
                                                      const std::string& topic, int timeout_millis);

class KafkaHandle : public Pinned {
 public:
  using Options = std::map<std::string, std::string>;

  // What librdkafka's callbacks reach, from any thread, until the instance is gone.
  struct Shared {
    std::mutex mutex;
    std::string last_failure;
    std::atomic<bool> has_joined = false;  // It has had an assignment, if only an empty one.
    FetchWatch fetches;
  };

  struct Recipe {
    rd_kafka_type_t type = RD_KAFKA_CONSUMER;
    Options defaults{};  // The user's options come after these,
    Options fixed{};     // and these after the user's.
    std::function<void(rd_kafka_conf_t*)> adjust{};
    bool leaves_group = false;
  };

  static StatusOr<std::unique_ptr<KafkaHandle>> Open(Loop& loop, const KafkaSettings& settings,
                                                     const Recipe& recipe);
  // Closing can block, so a worker does it.
  ~KafkaHandle() override;

  rd_kafka_t* Raw() const { return instance_.get(); }
  rd_kafka_queue_t* Queue() const { return queue_.get(); }
  Shared& State() const { return *shared_; }

  // Calls `drain` on the loop when the queue gets something, and now and then besides: librdkafka
  // tells only when an empty queue gets its first item.
  void Serve(std::function<void()> drain);
  // Now: librdkafka would wait up to a second.
  void FindLeaders(const std::string& topic);
  // Names the brokers and the last connection failure. `reason` is the broker's, if it gave one.
  Status Trouble(rd_kafka_resp_err_t error, const char* reason = nullptr) const;

 private:
  KafkaHandle(Loop& loop, std::string brokers) : loop_(loop), brokers_(std::move(brokers)) {}

  Loop& loop_;
  const std::string brokers_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  // Workers hold it too, and only they let go of it.
  std::shared_ptr<rd_kafka_t> instance_;
  bool leaves_group_ = false;
  KafkaQueue queue_;
  Handle<uv_async_t>::Ptr waker_;
  Handle<uv_timer_t>::Ptr ticker_;
};

}  // namespace cellsync
