// Looks at the Redis servers after each EXEC, as a reader could, and judges what it sees there.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tests/fakes/fake_servers.h"

namespace cellsync {

// Its own events have no ids. Each adds its offset + 1 to two items of account 1 that belong to its
// partition, and which nothing else touches. A partition's events have one Kafka key.
class Onlooker {
 public:
  // Kind to quantity.
  using Items = std::map<std::string, std::string>;

  using Commits = std::vector<std::shared_ptr<const FakeData>>;

  Onlooker(World& world, FakeServers& servers, const Commits& commits);

  void Publish(size_t partition);
  // A partition's items after its events below `offset`.
  Items ItemsBefore(size_t partition, int64_t offset) const;
  // When common first publishes the outcome of an event that has written rows in these buckets.
  void NoteOutcome(uint64_t seq, std::vector<size_t> buckets);
  bool WasCommonRebuilt() const;
  // How often it has seen a server partway through an entry.
  int PartwaySightings() const { return partway_sightings_; }

 private:
  std::optional<Position> PositionOf(size_t server) const;
  // Of the last event that a server there has whole.
  uint64_t SeqAt(const Position& position) const;
  void LookAt(size_t server);
  void JudgeItems(size_t server);
  void JudgeOutcomes();

  World& world_;
  FakeServers& servers_;
  const Commits& commits_;
  // By partition: the items from each offset on at which they change.
  std::vector<std::map<int64_t, Items>> states_;
  std::set<size_t> have_been_ready_;
  std::set<size_t> have_been_rebuilt_;
  std::vector<std::pair<uint64_t, std::vector<size_t>>> outcomes_;  // Of the EXEC at hand.
  int partway_sightings_ = 0;
};

}  // namespace cellsync
