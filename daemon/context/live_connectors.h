// The servers that the configuration names.
#pragma once

#include "config/config.h"
#include "connectors/kafka/clients.h"
#include "connectors/postgres/postgres_database.h"
#include "daemon/stores/connectors.h"

namespace cellsync {

class LiveConnectors final : public Connectors {
 public:
  LiveConnectors(Loop& loop, const Config& config) : loop_(loop), config_(config) {}

  std::unique_ptr<Redis> NewRedis(Scope& scope, const Config& config, size_t server) override;
  StatusOr<std::unique_ptr<Database>> NewDatabase(Scope& scope) override {
    return NewPostgres(scope, database_patience);
  }
  StatusOr<std::unique_ptr<Cluster>> NewCluster(Scope& scope) override { return NewAdmin(scope); }
  StatusOr<std::unique_ptr<Producer>> NewJournalProducer(Scope& scope) override;
  StatusOr<std::unique_ptr<Consumer>> NewConsumer(std::vector<std::string> topics) override;
  StatusOr<std::unique_ptr<Membership>> JoinGroup() override;
  std::string DaemonName() const override;

  StatusOr<std::unique_ptr<PostgresDatabase>> NewPostgres(Scope& scope,
                                                          std::optional<absl::Duration> patience);
  // For PostgreSQL connections from now on, as in PostgresSettings.
  std::optional<absl::Duration> database_patience;
  StatusOr<std::unique_ptr<KafkaAdmin>> NewAdmin(Scope& scope);
  StatusOr<std::unique_ptr<TopicProducer>> NewProducer(Scope& scope, const std::string& topic,
                                                       std::optional<std::string> key);
  StatusOr<std::unique_ptr<TopicProducer>> NewApiProducer(Scope& scope, absl::Duration linger);

 private:
  StatusOr<KafkaSettings> Kafka() const;

  Loop& loop_;
  const Config& config_;
};

}  // namespace cellsync
