// A whole installation of the small model, as `migrate` leaves it before it loads Redis.
#pragma once

#include <deque>

#include "config/config.h"
#include "daemon/stores/connectors.h"
#include "tests/fakes/fake_kafka.h"
#include "tests/fakes/fake_postgres.h"
#include "tests/fakes/fake_redis.h"

namespace cellsync {

struct FakeServers {
  static constexpr size_t kPartitions = 3;

  FakeServers(World& world, const Config& the_config);

  const Config& config;
  FakeKafka kafka;
  FakePostgres postgres;
  std::deque<FakeRedisServer> redis;
};

class FakeConnectors final : public Connectors {
 public:
  FakeConnectors(FakeServers& servers, Process& process) : servers_(servers), process_(process) {}

  std::unique_ptr<Redis> NewRedis(Scope& scope, const Config& /*config*/, size_t server) override {
    return servers_.redis[server].Connect(process_, scope, std::to_string(server));
  }
  StatusOr<std::unique_ptr<Database>> NewDatabase(Scope& scope) override {
    return servers_.postgres.Connect(process_, scope);
  }
  StatusOr<std::unique_ptr<Cluster>> NewCluster(Scope& scope) override {
    return servers_.kafka.NewCluster(process_, scope);
  }
  StatusOr<std::unique_ptr<Producer>> NewJournalProducer(Scope& scope) override {
    return servers_.kafka.NewProducer(process_, scope, servers_.config.JournalTopic());
  }
  StatusOr<std::unique_ptr<Consumer>> NewConsumer(std::vector<std::string> topics) override {
    return servers_.kafka.NewConsumer(std::move(topics));
  }
  StatusOr<std::unique_ptr<Membership>> JoinGroup() override {
    return std::make_unique<FakeMembership>();
  }
  std::string DaemonName() const override { return "daemon"; }

 private:
  FakeServers& servers_;
  Process& process_;
};

// Common, the finder and cells 1 and 2, on the servers that these letters name.
Config FakeConfig(std::string_view servers = "abcd");

}  // namespace cellsync
