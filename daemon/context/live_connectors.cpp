#include "daemon/context/live_connectors.h"

#include "connectors/redis/client.h"
#include "daemon/stores/follower.h"

namespace cellsync {

std::unique_ptr<Redis> LiveConnectors::NewRedis(Scope& scope, const Config& config, size_t server) {
  return std::make_unique<RedisClient>(loop_, scope, config.servers[server], config.redis_tls,
                                       ServerName(config, server));
}

StatusOr<std::unique_ptr<PostgresDatabase>> LiveConnectors::NewPostgres(
    Scope& scope, std::optional<absl::Duration> patience) {
  ASSIGN_OR_RETURN(const std::string url, config_.postgres_url);
  const auto connection = ReadPostgresUrl(url);
  if (!connection) {
    return config_.Blame(
        "postgres.url",
        Invalid("postgres.url must look like postgresql://user:password@host:port/database, with "
                "reserved characters of the password percent-encoded"));
  }
  return std::make_unique<PostgresDatabase>(
      loop_, scope,
      PostgresSettings{
          .connection = *connection, .own_schema = config_.own_schema, .patience = patience});
}

StatusOr<KafkaSettings> LiveConnectors::Kafka() const {
  KafkaSettings settings{
      .brokers = config_.brokers, .group = config_.group, .options = config_.kafka_options};
  RETURN_IF_ERROR(config_.Blame("kafka.options", CheckKafkaOptions(settings)));
  return settings;
}

StatusOr<std::unique_ptr<KafkaAdmin>> LiveConnectors::NewAdmin(Scope& scope) {
  ASSIGN_OR_RETURN(const KafkaSettings settings, Kafka());
  return NewKafkaAdmin(loop_, scope, settings);
}

StatusOr<std::unique_ptr<TopicProducer>> LiveConnectors::NewProducer(
    Scope& scope, const std::string& topic, std::optional<std::string> key) {
  ASSIGN_OR_RETURN(const KafkaSettings settings, Kafka());
  return NewKafkaProducer(loop_, scope, settings, topic, std::move(key));
}

StatusOr<std::unique_ptr<TopicProducer>> LiveConnectors::NewApiProducer(Scope& scope,
                                                                        absl::Duration linger) {
  ASSIGN_OR_RETURN(const KafkaSettings settings, Kafka());
  return NewRequestProducer(loop_, scope, settings, config_.api.topic, config_.api.timeout, linger);
}

StatusOr<std::unique_ptr<Producer>> LiveConnectors::NewJournalProducer(Scope& scope) {
  return NewProducer(scope, config_.JournalTopic(), std::nullopt);
}

StatusOr<std::unique_ptr<Consumer>> LiveConnectors::NewConsumer(std::vector<std::string> topics) {
  ASSIGN_OR_RETURN(const KafkaSettings settings, Kafka());
  return NewKafkaConsumer(loop_, settings, std::move(topics));
}

// The same as in the group.
std::string LiveConnectors::DaemonName() const {
  const auto id = config_.kafka_options.find("client.id");
  return id != config_.kafka_options.end() && !id->second.empty() ? id->second : ProcessName();
}

StatusOr<std::unique_ptr<Membership>> LiveConnectors::JoinGroup() {
  ASSIGN_OR_RETURN(const KafkaSettings settings, Kafka());
  return NewKafkaMembership(loop_, settings, config_.JournalTopic());
}

}  // namespace cellsync
