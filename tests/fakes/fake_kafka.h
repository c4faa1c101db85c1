#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "connectors/kafka/kafka.h"
#include "tests/fakes/world.h"

namespace cellsync {

// It never loses a record that it has, unless it is told to.
class FakeKafka {
 public:
  struct Log {
    int64_t start = 0;
    struct Record {
      std::string bytes;
      absl::Time time;
      uint64_t key_hash = 0;
    };
    std::vector<Record> records;
  };

  explicit FakeKafka(World& world) : world_(world) { Tick(); }

  int64_t Append(const std::string& topic, size_t partition, std::string bytes,
                 uint64_t key_hash = 0);
  // As an unclean election does. Consumers go on by offset, with doubt.
  void Truncate(const std::string& topic, size_t partition, size_t end);

  std::unique_ptr<Producer> NewProducer(Process& process, Scope& scope, const std::string& topic);
  std::unique_ptr<Consumer> NewConsumer(std::vector<std::string> names);
  std::unique_ptr<Cluster> NewCluster(Process& process, Scope& scope);

  std::map<std::string, std::vector<Log>> topics;
  bool up = true;

 private:
  class FakeProducer;
  class FakeConsumer;
  class FakeCluster;

  void Tick();
  void WakeConsumers();

  World& world_;
  int truncations_ = 0;
  std::vector<std::weak_ptr<Signal>> consumers_;
};

class FakeMembership final : public Membership {
 public:
  void Commit(const Cursors& /*cursors*/) override {}
};

}  // namespace cellsync
