// Publishes a run's events, watches what the stores show, and judges it against running the same
// events one at a time.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/fakes/fake_servers.h"
#include "tests/simulation/onlooker.h"
#include "tests/simulation/sessions.h"

namespace cellsync {

class Referee {
 public:
  Referee(World& world, FakeServers& servers);

  void PublishOne();
  void StartSession();
  // Sends some earlier events again. Each must be answered before the stores count as settled.
  void RepeatSome();
  int HandedOver() const;
  int PartwaySightings() const { return onlooker_.PartwaySightings(); }
  // Whether every store has got to the end of the events.
  bool Settled() const;
  void Judge();

  const std::vector<std::shared_ptr<const FakePostgres::Data>>& Commits() const { return commits_; }

 private:
  std::string RandomOp();
  void Send(const std::string& id);
  void Hear(std::string_view channel, std::string_view message);
  void Show(const std::string& id);
  bool RemembersAll() const { return servers_.config.remember >= absl::Hours(1); }
  void Observe(const std::string& id, const std::string& outcome);
  // The tables after each event with an id and each session's commit: by `seq`, and by how many
  // sessions have committed.
  using States = std::map<std::pair<uint64_t, size_t>, Tables>;
  States RunOneAtATime();
  void JudgePrefix(const FakePostgres::Data& commit, const States& states);
  void JudgeOrder();
  void JudgeRedis();
  void JudgeNotices();

  World& world_;
  FakeServers& servers_;
  Onlooker::Commits commits_;
  Onlooker onlooker_;
  Sessions sessions_;
  std::set<std::string> unanswered_;
  std::set<std::string> shown_;
  std::map<std::string, std::string> events_;
  std::vector<std::vector<std::string>>
      ids_;  // By partition and offset; empty for an event without one.
  std::map<std::string, std::string> outcomes_;
  // The last on each account's channel that is of the account itself, since a subscriber had to
  // start again.
  std::map<std::string, std::string> notices_;
};

}  // namespace cellsync
