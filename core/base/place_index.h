// Finds items by their hash, where the items themselves are kept in a list elsewhere. It takes
// eight bytes for each, so that far more of it fits the processor's caches than of a map with its
// keys.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <optional>

namespace cellsync {

class PlaceIndex {
 public:
  // `is_it` says whether the sought item is at a place. If none is, `add` gives the new item's.
  // The result can be assigned to, and lasts until the next call that adds.
  template <typename IsIt, typename Add>
  uint32_t& FindOrAdd(uint32_t hash, const IsIt& is_it, const Add& add) {
    const auto construct_slot = [&](const auto& construct) { construct(Slot{hash, add()}); };
    return slots_.lazy_emplace(Sought<IsIt>{hash, is_it}, construct_slot)->place;
  }
  // The place of some item with this hash, without a look at the item.
  std::optional<uint32_t> Guess(uint32_t hash) const {
    const auto any = [](uint32_t) { return true; };
    const auto found = slots_.find(Sought<decltype(any)>{hash, any});
    return found == slots_.end() ? std::nullopt : std::optional(found->place);
  }
  void Erase(uint32_t hash, uint32_t place) { slots_.erase(Slot{hash, place}); }
  void Prefetch(uint32_t hash) const { slots_.prefetch(Slot{hash, 0}); }

  size_t Size() const { return slots_.size(); }
  void Reserve(size_t items) { slots_.reserve(items); }
  void Clear() { slots_.clear(); }

 private:
  struct Slot {
    uint32_t hash;
    mutable uint32_t place;
  };
  template <typename IsIt>
  struct Sought {
    uint32_t hash;
    const IsIt& is_it;
  };
  struct Hash {
    using is_transparent = void;
    // Abseil wants 64 bits.
    size_t operator()(const auto& item) const { return item.hash * size_t{0x9E3779B97F4A7C15}; }
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(const Slot& one, const Slot& other) const { return one.place == other.place; }
    template <typename IsIt>
    bool operator()(const Slot& slot, const Sought<IsIt>& sought) const {
      return slot.hash == sought.hash && sought.is_it(slot.place);
    }
  };

  absl::flat_hash_set<Slot, Hash, Equal> slots_;
};

}  // namespace cellsync
