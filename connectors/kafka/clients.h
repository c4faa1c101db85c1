// Kafka through librdkafka.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "connectors/kafka/kafka.h"
#include "connectors/loop/loop.h"

namespace cellsync {

struct KafkaSettings {
  std::string brokers;
  std::string group;
  std::map<std::string, std::string> options;
};

class TopicProducer : public Producer {
 public:
  using Headers = std::vector<std::pair<std::string, std::string>>;

  virtual Future<StatusOr<int64_t>> SendWith(const Headers& headers,
                                             std::optional<std::string_view> value) = 0;
  // With no key, it goes to any partition.
  virtual Future<StatusOr<int64_t>> SendKeyed(const std::optional<std::string>& key,
                                              std::string_view value) = 0;
  Future<StatusOr<int64_t>> Send(std::string_view bytes) final { return SendWith({}, bytes); }
};

class KafkaAdmin : public Cluster {
 public:
  // Does nothing if the topic exists. The brokers' defaults apply to an event topic.
  virtual Task<Status> CreateEventTopic(std::string topic) = 0;
  virtual Task<Status> CreateJournal(std::string topic) = 0;
  // What a new journal would get, with "replicas" added.
  virtual Task<StatusOr<TopicSettings>> PlanJournal(std::string topic) = 0;
  // Each is host/pid, unless client.id is set.
  virtual Task<StatusOr<std::vector<std::string>>> Members(std::string group) = 0;
};

// Refuses an option that librdkafka does not know, or that would break a guarantee.
Status CheckKafkaOptions(const KafkaSettings& settings);

// With a key, records go to its partition as Java's client would send them; otherwise to the first.
StatusOr<std::unique_ptr<TopicProducer>> NewKafkaProducer(Loop& loop, Scope& scope,
                                                          const KafkaSettings& settings,
                                                          const std::string& topic,
                                                          std::optional<std::string> key);
// For events that clients wait for, and so only for `patience`.
StatusOr<std::unique_ptr<TopicProducer>> NewRequestProducer(Loop& loop, Scope& scope,
                                                            const KafkaSettings& settings,
                                                            const std::string& topic,
                                                            absl::Duration patience,
                                                            absl::Duration linger);
StatusOr<std::unique_ptr<Consumer>> NewKafkaConsumer(Loop& loop, const KafkaSettings& settings,
                                                     std::vector<std::string> topics);
StatusOr<std::unique_ptr<KafkaAdmin>> NewKafkaAdmin(Loop& loop, Scope& scope,
                                                    const KafkaSettings& settings);
StatusOr<std::unique_ptr<Membership>> NewKafkaMembership(Loop& loop, const KafkaSettings& settings,
                                                         const std::string& journal);

}  // namespace cellsync
