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

  Onlooker(World& world, FakeServers& servers);

  void Publish(size_t partition);
  // A partition's items after its events below `offset`.
  Items ItemsBefore(size_t partition, int64_t offset) const;
  // For each outcome that common publishes.
  void NoteOutcome() { has_seen_outcome_ = true; }
  // How often it has seen a server partway through an entry.
  int PartwaySightings() const { return partway_sightings_; }

 private:
  std::optional<Position> PositionOf(size_t server) const;
  void LookAt(size_t server);
  void JudgeItems(size_t server);
  void JudgeOrderOfServers(const Position& common);

  World& world_;
  FakeServers& servers_;
  // By partition: the items from each offset on at which they change.
  std::vector<std::map<int64_t, Items>> states_;
  std::set<size_t> have_been_ready_;
  std::set<size_t> have_been_rebuilt_;
  bool has_seen_outcome_ = false;
  int partway_sightings_ = 0;
};

}  // namespace cellsync
