// Which events of an entry Redis has to take in one part. Two events are tied if one changes or
// names what the other has changed, or if they have the same Kafka key, and a group is all that are
// tied, however indirectly. Groups can be applied in any order.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <vector>

namespace cellsync {

// Events are numbered from 0. A weight is a guess at the time that Redis takes, in no unit.
class Ties {
 public:
  // Where a group would best be applied. A sorted index takes writes far faster in its own order.
  struct Rank {
    uint32_t index = 0;  // Any number below 2^31 that stands for one.
    float score = 0;
  };

  // The others concern the event that was added last.
  uint32_t AddEvent();
  void TieTo(uint32_t earlier);
  // Ties it to the events that gave the same token. A collision only makes a group larger.
  void Share(uint64_t token);
  void AddWeight(size_t weight);
  // A group's first rank counts.
  void SetRank(Rank rank);
  void NoteOutcome();

  size_t HeaviestGroup() const { return heaviest_; }

  // Deals the groups to parts of about `part_weight`, going on with the last of `weights`. Returns
  // each event's part.
  std::vector<uint32_t> Deal(size_t part_weight, std::vector<size_t>& weights);
  void Clear();

 private:
  // Only `leader` means anything unless the event leads its group.
  struct Member {
    uint32_t leader = 0;
    uint32_t weight = 0;
    Rank rank{};
    bool is_ranked = false;
    bool has_outcome = false;
  };

  uint32_t LeaderOf(uint32_t event);
  std::vector<uint32_t> LeadersInOrder() const;

  std::vector<Member> members_;
  uint32_t current_leader_ = 0;
  absl::flat_hash_map<uint64_t, uint32_t> sharers_;
  size_t total_weight_ = 0;
  size_t heaviest_ = 0;
};

}  // namespace cellsync
