// Where facts are kept: one cache line each, at a place that stays the same until it is evicted.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "core/base/place_index.h"
#include "core/plan/fact_id.h"

namespace cellsync {

struct alignas(64) Fact {
  static constexpr uint64_t kFree = ~uint64_t{0};
  static constexpr uint32_t kNoEvent = ~uint32_t{0};
  static constexpr uint64_t kLastEntry = ~uint64_t{0} >> 5U;

  bool Is(const FactRef& ref) const { return scope == ref.scope && IsSameText(key, ref.key); }

  PackedRow value{};
  uint64_t scope = kFree;
  std::string key{};
  uint64_t changed_in : 59 = 0;  // An entry.
  bool known : 1 = false;
  bool cold : 1 = false;      // It is not known, and Redis does not have it.
  bool was_read : 1 = false;  // Since Redis last saw it used.
  bool asked : 1 = false;
  bool used : 1 = false;
  uint32_t changed_by = 0;  // An event of that entry, once it is final.
  uint32_t note = 0;
};

class FactTable {
 public:
  // Adds it, unknown, if it is not there.
  uint32_t Find(const FactRef& ref) {
    // A fact is mostly written right after it was read.
    for (const uint32_t place : {ref.hint.place, last_found_}) {
      if (place < places_ && (*this)[place].Is(ref)) return Found(place);
    }
    return Find(ref, HashOf(ref.scope, ref.key));
  }
  // Null if it is not there, and now and then if it is.
  Fact* Peek(const FactRef& ref);
  // For a few dozen at a time, so that their waits for memory overlap. It sets their hints.
  void FindAll(std::span<FactRef> refs);

  Fact& operator[](uint32_t place) { return (*chunks_[place / kChunk])[place % kChunk]; }
  // Null if the hint leads nowhere. It may be another fact by now.
  const Fact* At(FactHint hint) { return hint.place < places_ ? &(*this)[hint.place] : nullptr; }

  // Returns the value that it had.
  PackedRow Replace(Fact& fact, PackedRow value) {
    bytes_ += value.Bytes() - fact.value.Bytes();
    return std::exchange(fact.value, std::move(value));
  }
  // Down to `most_bytes` if it can, but none that changed after the entry `applied`.
  void Evict(size_t most_bytes, uint64_t applied);
  size_t Bytes() const { return bytes_; }
  static size_t BytesBesideValue(std::string_view key);

 private:
  static constexpr uint32_t kChunk = 1024;

  static uint32_t HashOf(uint64_t scope, std::string_view key);
  uint32_t Find(const FactRef& ref, uint32_t hash);
  uint32_t Found(uint32_t place) {
    (*this)[place].used = true;
    return last_found_ = place;
  }
  uint32_t Add(const FactRef& ref);
  void Remove(std::span<const uint32_t> places);

  std::vector<std::unique_ptr<std::array<Fact, kChunk>>> chunks_;
  uint32_t places_ = 0;
  std::vector<uint32_t> free_;
  PlaceIndex index_;
  uint32_t last_found_ = 0;
  uint32_t hand_ = 0;  // Where eviction goes on.
  size_t bytes_ = 0;
};

}  // namespace cellsync
