// Publishes a run's events, watches what the stores show, and judges it against running the same
// events one at a time.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/fakes/fake_servers.h"
#include "tests/simulation/onlooker.h"

namespace cellsync {

class Referee {
 public:
  Referee(World& world, FakeServers& servers);

  void PublishOne();
  // Sends some earlier events again. Each must be answered before the stores count as settled.
  void RepeatSome();
  int PartwaySightings() const { return onlooker_.PartwaySightings(); }
  // Whether every store has got to the end of the events.
  bool Settled() const;
  void Judge();

  const std::vector<std::shared_ptr<const FakePostgres::Data>>& Commits() const { return commits_; }

 private:
  std::string RandomOp();
  void Send(const std::string& id);
  bool RemembersAll() const { return servers_.config.remember >= absl::Hours(1); }
  void Observe(const std::string& id, const std::string& outcome);
  // The tables after each event with an id, by `seq`.
  std::map<uint64_t, Tables> RunOneAtATime();
  void JudgePrefix(const FakePostgres::Data& commit, const std::map<uint64_t, Tables>& states);
  void JudgeOrder();
  void JudgeRedis();

  World& world_;
  FakeServers& servers_;
  Onlooker onlooker_;
  std::set<std::string> unanswered_;
  std::map<std::string, std::string> events_;
  std::vector<std::vector<std::string>>
      ids_;  // By partition and offset; empty for an event without one.
  std::map<std::string, std::string> outcomes_;
  std::vector<std::shared_ptr<const FakePostgres::Data>> commits_;
};

}  // namespace cellsync
