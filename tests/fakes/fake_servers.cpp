#include "tests/fakes/fake_servers.h"

#include "tests/unit/models.h"

namespace cellsync {

FakeServers::FakeServers(World& world, const Config& the_config)
    : config(the_config),
      kafka(world),
      postgres(world, SmallModel()),
      redis(the_config.servers.size()) {
  kafka.topics[config.topics[0]].resize(kPartitions);
  kafka.topics[config.JournalTopic()].resize(1);
  FakePostgres::Data data;
  data.stored.position = {.installation = 1,
                          .epoch = 2,
                          .offset = kafka.Append(config.JournalTopic(), 0, ClaimRecord(1, 3)),
                          .claim = 3,
                          .entry = 4};
  data.stored.buckets = DealBuckets(SmallModel().cells);
  data.stored.schema = SmallSchema();
  data.tables.resize(SmallModel().tables.size());
  data.sequences = {0};
  postgres.data = std::make_shared<FakePostgres::Data>(std::move(data));
}

Config FakeConfig(std::string_view servers) {
  return ParseConfig(fmt::format(R"(
    kafka = {{ brokers = "fake:1", topics = ["events"], group = "fake" }}
    redis = {{ common = "redis://{}", finder = "redis://{}", cells = {{ 1 = "redis://{}", 2 = "redis://{}" }} }})",
                                 servers[0], servers[1], servers[2], servers[3]),
                     "fake.toml")
      .value();
}

}  // namespace cellsync
