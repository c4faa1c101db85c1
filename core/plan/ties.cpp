#include "core/plan/ties.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace cellsync {
namespace {

// Unsigned numbers that sort as the scores do.
uint32_t Sortable(float score) {
  constexpr uint32_t kSign = uint32_t{1} << 31U;
  const auto bits = std::bit_cast<uint32_t>(score);
  return (bits & kSign) != 0 ? ~bits : bits | kSign;
}

}  // namespace

uint32_t Ties::AddEvent() {
  current_leader_ = static_cast<uint32_t>(members_.size());
  members_.push_back({.leader = current_leader_});
  return current_leader_;
}

uint32_t Ties::LeaderOf(uint32_t event) {
  while (members_[event].leader != event) {
    uint32_t& leader = members_[event].leader;
    leader = members_[leader].leader;
    event = leader;
  }
  return event;
}

// A group's earliest event leads it.
void Ties::TieTo(uint32_t earlier) {
  const uint32_t other = LeaderOf(earlier);
  if (other == current_leader_) return;
  Member& joining = members_[std::max(other, current_leader_)];
  current_leader_ = joining.leader = std::min(other, current_leader_);
  Member& group = members_[current_leader_];
  group.weight += joining.weight;
  group.has_outcome = group.has_outcome || joining.has_outcome;
  if (joining.is_ranked) SetRank(joining.rank);
  heaviest_ = std::max<size_t>(heaviest_, group.weight);
}

void Ties::Share(uint64_t token) {
  const auto [sharer, is_first] = sharers_.try_emplace(token, current_leader_);
  if (!is_first) TieTo(sharer->second);
}

void Ties::AddWeight(size_t weight) {
  Member& group = members_[current_leader_];
  group.weight += static_cast<uint32_t>(weight);
  total_weight_ += weight;
  heaviest_ = std::max<size_t>(heaviest_, group.weight);
}

void Ties::SetRank(Rank rank) {
  Member& group = members_[current_leader_];
  if (group.is_ranked) return;
  group.rank = rank;
  group.is_ranked = true;
}

void Ties::NoteOutcome() { members_[current_leader_].has_outcome = true; }

// Outcomes come last, so that each shows ahead of as few earlier events as it can.
std::vector<uint32_t> Ties::LeadersInOrder() const {
  std::vector<std::pair<uint64_t, uint32_t>> ranked;
  ranked.reserve(members_.size());
  for (uint32_t event = 0; event < members_.size(); ++event) {
    const Member& group = members_[event];
    if (group.leader != event || group.weight == 0) continue;
    const uint64_t kind = (uint64_t{group.has_outcome} << 31U) | group.rank.index;
    ranked.emplace_back((kind << 32U) | Sortable(group.rank.score), event);
  }
  std::ranges::sort(ranked);
  std::vector<uint32_t> leaders;
  leaders.reserve(ranked.size());
  for (const auto& [place, leader] : ranked) leaders.push_back(leader);
  return leaders;
}

std::vector<uint32_t> Ties::Deal(size_t part_weight, std::vector<size_t>& weights) {
  std::vector<uint32_t> parts(members_.size(), static_cast<uint32_t>(weights.size() - 1));
  if (weights.back() + total_weight_ <= part_weight) {
    weights.back() += total_weight_;
    return parts;
  }
  for (const uint32_t leader : LeadersInOrder()) {
    const size_t weight = members_[leader].weight;
    if (weights.back() > 0 && weights.back() + weight > part_weight) weights.push_back(0);
    weights.back() += weight;
    parts[leader] = static_cast<uint32_t>(weights.size() - 1);
  }
  // A leader comes before those that it leads.
  for (uint32_t event = 0; event < parts.size(); ++event)
    parts[event] = parts[members_[event].leader];
  return parts;
}

void Ties::Clear() {
  members_.clear();
  sharers_.clear();
  total_weight_ = 0;
  heaviest_ = 0;
}

}  // namespace cellsync
