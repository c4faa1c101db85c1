#include "core/plan/cascade_scout.h"

#include "core/events/event.h"
#include "core/model/row_keys.h"

namespace cellsync {

bool CascadeScout::Explore() {
  std::vector<FactId> waiting;
  while (!leads_.empty()) {
    for (FactId& lead : std::exchange(leads_, {})) {
      if (HasSeenEnough()) return false;
      if (!Follow(lead, leads_)) waiting.push_back(std::move(lead));
    }
  }
  leads_ = std::move(waiting);
  return !leads_.empty() && !HasSeenEnough();
}

// Past an event's limits, the event itself finds that it is too large.
bool CascadeScout::HasSeenEnough() const {
  return rows_ > kMaxChangedRows || bytes_ > kMaxTouchedBytes;
}

bool CascadeScout::Follow(const FactId& lead, std::vector<FactId>& further) {
  const uint64_t misses = facts_.Misses();
  const auto keys = facts_.Referrers(lead, kMaxChangedRows - rows_);
  if (!keys) {
    rows_ = kMaxChangedRows + 1;
    return true;
  }
  const Table& table = model_.tables[lead.table];
  std::vector<PackedRow> children;
  size_t bytes = 0;
  for (const std::string& key : *keys)
    bytes += children.emplace_back(facts_.Get(FactRef::OfRow(table, key))).Bytes();
  if (facts_.Misses() > misses && bytes_ + bytes <= kMaxTouchedBytes) return false;
  rows_ += children.size();
  bytes_ += bytes;
  for (const size_t id : table.referred_by) {
    const ForeignKey& key = model_.foreign_keys[id];
    if (key.on_delete != Action::kCascade) continue;
    for (const PackedRow& child : children) {
      const auto referent = child ? Referent(model_, key, child) : std::nullopt;
      if (!referent) continue;
      const FactId next = FactId::Of(FactId::Kind::kReferrers, key.table, id, *referent);
      if (found_.insert(next).second) further.push_back(next);
    }
  }
  return true;
}

}  // namespace cellsync
