#include <spdlog/spdlog.h>

#include <array>
#include <chrono>
#include <functional>
#include <map>
#include <span>
#include <thread>

#include "connectors/kafka/handle.h"

namespace cellsync {
namespace {

constexpr int kTimeoutMillis = 5000;

using Offsets = StatusOr<std::vector<int64_t>>;

using AdminOptions =
    std::unique_ptr<rd_kafka_AdminOptions_t, DestroyWith<rd_kafka_AdminOptions_destroy>>;

struct NewTopic {
  int partitions = -1;  // -1: the brokers' default.
  int replicas = -1;
  TopicSettings settings{};
  // The names of those that a broker may refuse, the least important first.
  std::vector<std::string> optional{};
};

NewTopic JournalFor(int brokers) {
  // An acknowledgement has to mean a second copy, or the disk.
  const auto durability =
      brokers > 1 ? std::pair("min.insync.replicas", "2") : std::pair("flush.messages", "1");
  return {.partitions = 1,
          .replicas = std::min(brokers, 3),
          .settings = {{"cleanup.policy", "delete"},
                       {"retention.ms", "-1"},
                       {"retention.bytes", "-1"},
                       {"max.message.bytes", "2097152"},
                       {"segment.bytes", "134217728"},
                       {"unclean.leader.election.enable", "false"},
                       durability},
          .optional = {"segment.bytes", "max.message.bytes", "unclean.leader.election.enable",
                       durability.first}};
}

// The one that the broker's reason names, or else the least important. None if it names another.
std::optional<std::string> SettingToLeaveOut(const NewTopic& wanted, std::string_view reason) {
  const auto is_named = [&](const std::string& name) {
    return reason.find(name) != std::string_view::npos;
  };
  const auto named = std::ranges::find_if(wanted.optional, is_named);
  if (named != wanted.optional.end()) return *named;
  if (wanted.optional.empty() ||
      std::ranges::any_of(wanted.settings, is_named, &TopicSettings::value_type::first))
    return std::nullopt;
  return wanted.optional.front();
}

// The private methods block, and run on a worker.
class Admin final : public KafkaAdmin {
 public:
  Admin(Loop& loop, Scope& scope, std::unique_ptr<KafkaHandle> handle)
      : loop_(loop), scope_(scope), handle_(std::move(handle)) {
    handle_->Serve([this] { rd_kafka_poll(handle_->Raw(), 0); });
  }

  Task<Offsets> Starts(std::string topic) override {
    return Run<Offsets>([this, topic] { return ListOffsets(topic, RD_KAFKA_OFFSET_BEGINNING); });
  }

  Task<Offsets> Ends(std::string topic) override {
    return Run<Offsets>([this, topic] { return ListOffsets(topic, RD_KAFKA_OFFSET_END); });
  }

  Task<Offsets> OffsetsAt(std::string topic, absl::Time time) override {
    return Run<Offsets>([this, topic, time]() -> Offsets {
      // The ends come first, so that a record that arrives between the two calls is not passed
      // over.
      ASSIGN_OR_RETURN(auto offsets, ListOffsets(topic, RD_KAFKA_OFFSET_END));
      ASSIGN_OR_RETURN(const auto found,
                       ListOffsets(topic, std::max<int64_t>(absl::ToUnixMillis(time), 0)));
      for (size_t i = 0; i < std::min(offsets.size(), found.size()); ++i) {
        if (found[i] >= 0) offsets[i] = found[i];
      }
      return offsets;
    });
  }

  Task<Status> Trim(std::string topic, int64_t offset) override {
    // To the broker, -1 means everything.
    Require(offset >= 0);
    return Run<Status>([this, topic, offset] { return DeleteRecords(topic, offset); });
  }

  Task<Status> CreateEventTopic(std::string topic) override {
    return Run<Status>([this, topic] { return Create(topic, {}); });
  }

  Task<Status> CreateJournal(std::string topic) override {
    return Run<Status>([this, topic]() -> Status {
      ASSIGN_OR_RETURN(const Metadata metadata, Lookup(topic));
      return Create(topic, JournalFor(metadata->broker_cnt));
    });
  }

  Task<StatusOr<TopicSettings>> PlanJournal(std::string topic) override {
    return Run<StatusOr<TopicSettings>>([this, topic]() -> StatusOr<TopicSettings> {
      ASSIGN_OR_RETURN(const Metadata metadata, Lookup(topic));
      NewTopic journal = JournalFor(metadata->broker_cnt);
      journal.settings["replicas"] = std::to_string(journal.replicas);
      return journal.settings;
    });
  }

  Task<StatusOr<TopicSettings>> Describe(std::string topic) override {
    return Run<StatusOr<TopicSettings>>([this, topic] { return DescribeTopic(topic); });
  }

  Task<StatusOr<std::vector<std::string>>> Members(std::string group) override {
    return Run<StatusOr<std::vector<std::string>>>([this, group] { return DescribeGroup(group); });
  }

 private:
  template <typename T>
  Task<T> Run(std::function<T()> work) {
    CO_RETURN_IF_ERROR(scope_.Alive());
    T result = co_await loop_.Offload(std::move(work));
    CO_RETURN_IF_ERROR(scope_.Alive());
    co_return result;
  }

  StatusOr<Metadata> Lookup(const std::string& topic) const {
    auto [error, metadata] = ReadMetadata(handle_->Raw(), topic, kTimeoutMillis);
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR) return handle_->Trouble(error);
    return std::move(metadata);
  }

  StatusOr<Metadata> LookupExisting(const std::string& topic) const {
    ASSIGN_OR_RETURN(Metadata metadata, Lookup(topic));
    const rd_kafka_resp_err_t error =
        metadata->topic_cnt == 1 ? metadata->topics->err : RD_KAFKA_RESP_ERR__BAD_MSG;
    if (error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
      return Unsafe("Kafka has no topic {}; `cellsync migrate` creates it", topic);
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR)
      return Within("topic " + topic, handle_->Trouble(error));
    return metadata;
  }

  Offsets ListOffsets(const std::string& topic, int64_t when) const {
    ASSIGN_OR_RETURN(const Metadata metadata, LookupExisting(topic));
    const int count = metadata->topics->partition_cnt;
    const PartitionList list(rd_kafka_topic_partition_list_new(count));
    for (int partition = 0; partition < count; ++partition)
      rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), partition)->offset = when;
    if (const auto error = rd_kafka_offsets_for_times(handle_->Raw(), list.get(), kTimeoutMillis))
      return handle_->Trouble(error);
    std::vector<int64_t> offsets(count);
    for (const rd_kafka_topic_partition_t& partition : std::span(list->elems, list->cnt)) {
      if (partition.err != RD_KAFKA_RESP_ERR_NO_ERROR) return handle_->Trouble(partition.err);
      if (when < 0 && partition.offset < 0)
        return handle_->Trouble(RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE);
      offsets.at(partition.partition) = partition.offset;
    }
    return offsets;
  }

  StatusOr<KafkaEvent> Request(
      const std::function<void(rd_kafka_AdminOptions_t*, rd_kafka_queue_t*)>& send) const {
    const KafkaQueue queue(rd_kafka_queue_new(handle_->Raw()));
    const AdminOptions options(rd_kafka_AdminOptions_new(handle_->Raw(), RD_KAFKA_ADMIN_OP_ANY));
    rd_kafka_AdminOptions_set_request_timeout(options.get(), 2 * kTimeoutMillis, nullptr, 0);
    rd_kafka_AdminOptions_set_operation_timeout(options.get(), kTimeoutMillis, nullptr, 0);
    send(options.get(), queue.get());
    KafkaEvent event(rd_kafka_queue_poll(queue.get(), 3 * kTimeoutMillis));
    if (const auto error = event ? rd_kafka_event_error(event.get()) : RD_KAFKA_RESP_ERR__TIMED_OUT)
      return handle_->Trouble(error);
    return event;
  }

  // Unsafe, with the broker's reason alone, if it refuses the settings.
  Status AskToCreate(const std::string& topic, const NewTopic& plan) const {
    const std::unique_ptr<rd_kafka_NewTopic_t, DestroyWith<rd_kafka_NewTopic_destroy>> wanted(
        rd_kafka_NewTopic_new(topic.c_str(), plan.partitions, plan.replicas, nullptr, 0));
    for (const auto& [name, value] : plan.settings)
      rd_kafka_NewTopic_set_config(wanted.get(), name.c_str(), value.c_str());
    std::array topics = {wanted.get()};
    ASSIGN_OR_RETURN(const KafkaEvent event, Request([&](auto* options, auto* queue) {
                       rd_kafka_CreateTopics(handle_->Raw(), topics.data(), 1, options, queue);
                     }));
    size_t count = 0;
    const rd_kafka_topic_result_t* result = *rd_kafka_CreateTopics_result_topics(
        rd_kafka_event_CreateTopics_result(event.get()), &count);
    const rd_kafka_resp_err_t error = rd_kafka_topic_result_error(result);
    if (error == RD_KAFKA_RESP_ERR_NO_ERROR || error == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
      return OkStatus();
    const char* reason = rd_kafka_topic_result_error_string(result);
    if (error == RD_KAFKA_RESP_ERR_POLICY_VIOLATION || error == RD_KAFKA_RESP_ERR_INVALID_CONFIG)
      return Unsafe("{}", reason != nullptr ? reason : rd_kafka_err2str(error));
    return handle_->Trouble(error, reason);
  }

  Status Create(const std::string& topic, NewTopic wanted) const {
    if (const Status found = LookupExisting(topic).status(); !IsUnsafe(found)) return found;
    for (Status asked = AskToCreate(topic, wanted); !asked.ok();
         asked = AskToCreate(topic, wanted)) {
      const auto name = IsUnsafe(asked) ? SettingToLeaveOut(wanted, Message(asked)) : std::nullopt;
      if (!name) return Within("Kafka refuses to create topic " + topic, asked);
      spdlog::warn("creating topic {} without {}={}, since Kafka says: {}", topic, *name,
                   wanted.settings[*name], Message(asked));
      wanted.settings.erase(*name);
      std::erase(wanted.optional, *name);
    }
    // Brokers learn of a new topic a moment after the controller has made it.
    for (int attempts = 100;; --attempts) {
      Status ready = ListOffsets(topic, RD_KAFKA_OFFSET_END).status();
      if (ready.ok() || attempts == 0) return ready;
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
  }

  Status DeleteRecords(const std::string& topic, int64_t offset) const {
    const PartitionList list(rd_kafka_topic_partition_list_new(1));
    rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), 0)->offset = offset;
    const std::unique_ptr<rd_kafka_DeleteRecords_t, DestroyWith<rd_kafka_DeleteRecords_destroy>>
        deletion(rd_kafka_DeleteRecords_new(list.get()));
    std::array deletions = {deletion.get()};
    ASSIGN_OR_RETURN(const KafkaEvent event, Request([&](auto* options, auto* queue) {
                       rd_kafka_DeleteRecords(handle_->Raw(), deletions.data(), 1, options, queue);
                     }));
    const auto* results =
        rd_kafka_DeleteRecords_result_offsets(rd_kafka_event_DeleteRecords_result(event.get()));
    const rd_kafka_resp_err_t error =
        results->cnt == 1 ? results->elems->err : RD_KAFKA_RESP_ERR__BAD_MSG;
    return error == RD_KAFKA_RESP_ERR_NO_ERROR
               ? OkStatus()
               : Within("trimming " + topic, handle_->Trouble(error));
  }

  StatusOr<TopicSettings> DescribeTopic(const std::string& topic) const {
    ASSIGN_OR_RETURN(const Metadata metadata, LookupExisting(topic));
    const std::unique_ptr<rd_kafka_ConfigResource_t, DestroyWith<rd_kafka_ConfigResource_destroy>>
        resource(rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.c_str()));
    std::array resources = {resource.get()};
    ASSIGN_OR_RETURN(const KafkaEvent event, Request([&](auto* options, auto* queue) {
                       rd_kafka_DescribeConfigs(handle_->Raw(), resources.data(), 1, options,
                                                queue);
                     }));
    size_t count = 0;
    const auto* result = *rd_kafka_DescribeConfigs_result_resources(
        rd_kafka_event_DescribeConfigs_result(event.get()), &count);
    if (const auto error = rd_kafka_ConfigResource_error(result))
      return Within("describing " + topic,
                    handle_->Trouble(error, rd_kafka_ConfigResource_error_string(result)));
    TopicSettings settings = {
        {"replicas", std::to_string(metadata->topics->partitions->replica_cnt)}};
    const rd_kafka_ConfigEntry_t** entries = rd_kafka_ConfigResource_configs(result, &count);
    for (const rd_kafka_ConfigEntry_t* entry : std::span(entries, count)) {
      if (const char* value = rd_kafka_ConfigEntry_value(entry))
        settings[rd_kafka_ConfigEntry_name(entry)] = value;
    }
    return settings;
  }

  StatusOr<std::vector<std::string>> DescribeGroup(const std::string& name,
                                                   int attempts = 50) const {
    std::array names = {name.c_str()};
    ASSIGN_OR_RETURN(const KafkaEvent event, Request([&](auto* options, auto* queue) {
                       rd_kafka_DescribeConsumerGroups(handle_->Raw(), names.data(), 1, options,
                                                       queue);
                     }));
    size_t count = 0;
    const auto* group = *rd_kafka_DescribeConsumerGroups_result_groups(
        rd_kafka_event_DescribeConsumerGroups_result(event.get()), &count);
    std::vector<std::string> members;
    if (const rd_kafka_error_t* error = rd_kafka_ConsumerGroupDescription_error(group)) {
      const rd_kafka_resp_err_t code = rd_kafka_error_code(error);
      if (code == RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND) return members;
      // A new or restarted broker takes a moment to load its groups.
      if (attempts == 0 || (code != RD_KAFKA_RESP_ERR_NOT_COORDINATOR &&
                            code != RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS &&
                            code != RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE))
        return Within("group " + name, handle_->Trouble(code));
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      return DescribeGroup(name, attempts - 1);
    }
    for (size_t i = 0; i < rd_kafka_ConsumerGroupDescription_member_count(group); ++i) {
      const auto* member = rd_kafka_ConsumerGroupDescription_member(group, i);
      members.push_back(rd_kafka_MemberDescription_client_id(member));
    }
    return members;
  }

  Loop& loop_;
  Scope& scope_;
  std::unique_ptr<KafkaHandle> handle_;
};

}  // namespace

StatusOr<std::unique_ptr<KafkaAdmin>> NewKafkaAdmin(Loop& loop, Scope& scope,
                                                    const KafkaSettings& settings) {
  ASSIGN_OR_RETURN(
      auto handle,
      KafkaHandle::Open(loop, settings, {.fixed = {{"isolation.level", "read_committed"}}}));
  return std::make_unique<Admin>(loop, scope, std::move(handle));
}

}  // namespace cellsync
