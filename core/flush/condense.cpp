#include "core/flush/condense.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "core/flush/dependencies.h"

namespace cellsync {
namespace {

class Condenser {
 public:
  Condenser(const Model& model, std::vector<RowWrite> writes)
      : model_(model), writes_(std::move(writes)), merged_into_(writes_.size()) {}

  std::vector<RowWrite> Run() && {
    for (size_t first = 0, end = 0; first < writes_.size(); first = end) {
      end = GroupEnd(writes_, first);
      if (writes_[first].dropped) continue;
      uses_.clear();
      for (size_t i = first; i < end; ++i) AddUses(model_, writes_[i], uses_);
      const size_t target = end == first + 1 ? WriteToJoin(first).value_or(first) : first;
      if (target != first) Merge(target, first);
      for (const Use& use : uses_) {
        LastUses& last = last_uses_[use.resource];
        size_t& place = use.changes ? last.changed : last.referred;
        place = std::max(place, target);
      }
    }
    return std::move(writes_);
  }

 private:
  // Places in the list.
  struct LastUses {
    size_t changed = 0;
    size_t referred = 0;
  };

  std::optional<size_t> WriteToJoin(size_t index) const {
    const RowWrite& write = writes_[index];
    if (!write.previous) return std::nullopt;
    const size_t place = merged_into_[*write.previous].value_or(*write.previous);
    const RowWrite& earlier = writes_[place];
    const bool cascades = writes_[place + 1].cascaded;
    // A delete stays apart from an insert after it, which starts the row afresh, and from an
    // update before it, which decides what it cascades to.
    const bool can_merge = earlier.after && (write.after || !earlier.before);
    if (earlier.dropped || earlier.cascaded || cascades || !can_merge) return std::nullopt;
    const auto is_blocked = [&](const Use& use) {
      const auto last = last_uses_.find(use.resource);
      return last != last_uses_.end() &&
             (last->second.changed > place || (use.changes && last->second.referred > place));
    };
    return std::ranges::any_of(uses_, is_blocked) ? std::nullopt : std::optional(place);
  }

  void Merge(size_t place, size_t index) {
    RowWrite& earlier = writes_[place];
    RowWrite& write = writes_[index];
    ShareOmitted(earlier, write);
    earlier.after = write.after;
    earlier.structural = earlier.structural || write.structural;
    earlier.dropped = !earlier.before && !earlier.after;
    write.dropped = true;
    merged_into_[index] = place;
  }

  const Model& model_;
  std::vector<RowWrite> writes_;
  std::vector<std::optional<size_t>> merged_into_;
  absl::flat_hash_map<Resource, LastUses> last_uses_;
  std::vector<Use> uses_;
};

}  // namespace

std::optional<std::vector<RowWrite>> Condensed(const Model& model,
                                               const std::vector<RowWrite>& writes) {
  const auto follows_write = [&](const RowWrite& write) {
    return write.previous && !write.cascaded && !writes[*write.previous].dropped;
  };
  if (std::ranges::none_of(writes, follows_write)) return std::nullopt;
  return Condenser(model, writes).Run();
}

}  // namespace cellsync
