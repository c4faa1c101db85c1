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

  explicit FakeKafka(World& world) : world_(world) { WatchGroup(); }

  int64_t Append(const std::string& topic, size_t partition, std::string bytes,
                 uint64_t key_hash = 0);
  // As an unclean election does. Consumers go on by offset, with doubt.
  void Truncate(const std::string& topic, size_t partition, size_t end);
  // The group tells a second member that it leads, and the first only later that it does not.
  void SplitGroup();

  std::unique_ptr<Producer> NewProducer(Process& process, Scope& scope, const std::string& topic);
  std::unique_ptr<Consumer> NewConsumer(std::vector<std::string> names);
  std::unique_ptr<Cluster> NewCluster(Process& process, Scope& scope);
  std::unique_ptr<Membership> Join(Process& process);

  std::map<std::string, std::vector<Log>> topics;
  bool up = true;

 private:
  class FakeProducer;
  class FakeConsumer;
  class FakeCluster;
  class FakeMembership;

  struct Member {
    Process* process = nullptr;
    bool left = false;
    bool believes_it_leads = false;
    Signal changes{};
  };

  void WatchGroup();
  void Tell(const std::shared_ptr<Member>& member, bool leads, absl::Duration delay);
  void WakeConsumers();

  World& world_;
  int truncations_ = 0;
  std::vector<std::weak_ptr<Signal>> consumers_;
  std::vector<std::shared_ptr<Member>> members_;
  std::shared_ptr<Member> leader_;
};

}  // namespace cellsync
