#include "connectors/kafka/handle.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/text.h"

namespace cellsync {
namespace {

constexpr uint64_t kTickMillis = 250;

using Conf = std::unique_ptr<rd_kafka_conf_t, DestroyWith<rd_kafka_conf_destroy>>;
using ErrorText = std::array<char, 512>;

Status SetAll(rd_kafka_conf_t* conf, const KafkaHandle::Options& options) {
  for (const auto& [name, value] : options) {
    ErrorText cause{};
    const rd_kafka_conf_res_t result =
        rd_kafka_conf_set(conf, name.c_str(), value.c_str(), cause.data(), cause.size());
    if (result == RD_KAFKA_CONF_UNKNOWN)
      return Invalid("kafka.options: librdkafka has no option {}", Quoted(name));
    // librdkafka's own words would repeat the value.
    if (result != RD_KAFKA_CONF_OK)
      return Invalid("kafka.options: librdkafka does not accept the value of {}", Quoted(name));
  }
  return OkStatus();
}

void OnLog(const rd_kafka_t* raw, int /*level*/, const char* facility, const char* text) {
  spdlog::debug("librdkafka {}: {}", facility, text);
  if (std::string_view(facility) != "FAIL") return;
  auto& shared = *static_cast<KafkaHandle::Shared*>(rd_kafka_opaque(raw));
  const std::lock_guard lock(shared.mutex);
  shared.last_failure = text;
}

// Before 2.3, librdkafka aborts if a member is destroyed before its first assignment. Where that
// never comes the process is exiting, and does not wait long for this.
void LeaveGroup(rd_kafka_t* instance, const KafkaHandle::Shared& shared) {
  constexpr int kFirstMended = 0x02030000;
  constexpr int kPollMillis = 10;
  while (rd_kafka_version() < kFirstMended && !shared.has_joined)
    const KafkaMessage ignored(rd_kafka_consumer_poll(instance, kPollMillis));
  rd_kafka_consumer_close(instance);
}

}  // namespace

std::pair<rd_kafka_resp_err_t, Metadata> ReadMetadata(rd_kafka_t* instance,
                                                      const std::string& topic,
                                                      int timeout_millis) {
  const KafkaTopic named(rd_kafka_topic_new(instance, topic.c_str(), nullptr));
  const rd_kafka_metadata_t* metadata = nullptr;
  const rd_kafka_resp_err_t error =
      rd_kafka_metadata(instance, 0, named.get(), &metadata, timeout_millis);
  return {error, Metadata(metadata)};
}

Status CheckKafkaOptions(const KafkaSettings& settings) {
  constexpr auto kOurs = std::to_array<std::string_view>(
      {"acks", "request.required.acks", "enable.idempotence", "transactional.id", "isolation.level",
       "auto.offset.reset", "enable.auto.commit", "enable.partition.eof", "group.id",
       "group.instance.id", "partition.assignment.strategy", "allow.auto.create.topics",
       "bootstrap.servers", "metadata.broker.list", "delivery.report.only.error"});
  for (const auto& [name, value] : settings.options) {
    if (std::ranges::count(kOurs, name) > 0)
      return Invalid("kafka.options: cellsync sets {} itself", Quoted(name));
  }
  return SetAll(Conf(rd_kafka_conf_new()).get(), settings.options);
}

StatusOr<std::unique_ptr<KafkaHandle>> KafkaHandle::Open(Loop& loop, const KafkaSettings& settings,
                                                         const Recipe& recipe) {
  const Options common = {{"bootstrap.servers", settings.brokers},
                          {"client.id", "cellsync"},
                          {"allow.auto.create.topics", "false"},
                          {"socket.nagle.disable", "true"},
                          {"socket.keepalive.enable", "true"},
                          {"reconnect.backoff.max.ms", "1000"},
                          {"log.thread.name", "false"}};
  std::unique_ptr<KafkaHandle> handle(new KafkaHandle(loop, settings.brokers));
  Conf conf(rd_kafka_conf_new());
  for (const Options* options : {&common, &recipe.defaults, &settings.options, &recipe.fixed})
    RETURN_IF_ERROR(SetAll(conf.get(), *options));
  rd_kafka_conf_set_opaque(conf.get(), handle->shared_.get());
  rd_kafka_conf_set_log_cb(conf.get(), OnLog);
  if (recipe.adjust) recipe.adjust(conf.get());
  ErrorText cause{};
  rd_kafka_t* raw = rd_kafka_new(recipe.type, conf.get(), cause.data(), cause.size());
  if (raw == nullptr) return Invalid("kafka.options: {}", cause.data());
  std::ignore = conf.release();  // The instance owns it now.
  handle->instance_.reset(raw, [shared = handle->shared_](rd_kafka_t* instance) {
    rd_kafka_destroy_flags(instance, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
  });
  handle->leaves_group_ = recipe.leaves_group;
  const bool in_group = recipe.fixed.contains("group.id");
  if (in_group) rd_kafka_poll_set_consumer(raw);
  handle->queue_.reset(in_group ? rd_kafka_queue_get_consumer(raw) : rd_kafka_queue_get_main(raw));
  return handle;
}

KafkaHandle::~KafkaHandle() {
  if (!instance_) return;
  rd_kafka_queue_cb_event_enable(queue_.get(), nullptr, nullptr);
  queue_.reset();
  loop_.Offload(
      [instance = std::move(instance_), shared = shared_, leaves = leaves_group_]() mutable {
        if (leaves) LeaveGroup(instance.get(), *shared);
        instance.reset();
      },
      [] {});
}

void KafkaHandle::FindLeaders(const std::string& topic) {
  loop_.Offload(
      [held = instance_, topic]() mutable {
        ReadMetadata(std::exchange(held, nullptr).get(), topic, 1000);
      },
      [] {});
}

void KafkaHandle::Serve(std::function<void()> drain) {
  waker_ = loop_.NewWaker(drain);
  ticker_ = Handle<uv_timer_t>::New(std::move(drain));
  uv_timer_init(loop_.Raw(), &ticker_->raw);
  uv_timer_start(&ticker_->raw, Handle<uv_timer_t>::Call, 0, kTickMillis);
  rd_kafka_queue_cb_event_enable(
      queue_.get(),
      [](rd_kafka_t*, void* waker) { uv_async_send(static_cast<uv_async_t*>(waker)); },
      &waker_->raw);
}

Status KafkaHandle::Trouble(rd_kafka_resp_err_t error, const char* reason) const {
  const std::lock_guard lock(shared_->mutex);
  const std::string& failure = shared_->last_failure;
  return Unavailable("Kafka at {}: {}{}{}", brokers_,
                     reason != nullptr ? reason : rd_kafka_err2str(error),
                     failure.empty() ? "" : "; last failure: ", failure);
}

}  // namespace cellsync
