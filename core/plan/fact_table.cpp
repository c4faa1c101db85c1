#include "core/plan/fact_table.h"

#include <absl/container/inlined_vector.h>

#include "core/model/prefetch.h"

namespace cellsync {
namespace {

constexpr size_t kAtOnce = 64;

}  // namespace

size_t FactTable::BytesBesideValue(std::string_view key) {
  constexpr size_t kShareOfIndex = 16;
  const bool is_inside_string = key.size() <= std::string().capacity();
  return sizeof(Fact) + kShareOfIndex + (is_inside_string ? 0 : key.size());
}

uint32_t FactTable::HashOf(uint64_t scope, std::string_view key) {
  return static_cast<uint32_t>(absl::HashOf(scope, AbslView(key)));
}

uint32_t FactTable::Find(const FactRef& ref, uint32_t hash) {
  const auto is_it = [&](uint32_t place) { return (*this)[place].Is(ref); };
  return Found(index_.FindOrAdd(hash, is_it, [&] { return Add(ref); }));
}

Fact* FactTable::Peek(const FactRef& ref) {
  const std::optional<uint32_t> place = index_.Guess(HashOf(ref.scope, ref.key));
  return place && (*this)[*place].Is(ref) ? &(*this)[*place] : nullptr;
}

void FactTable::FindAll(std::span<FactRef> refs) {
  absl::InlinedVector<uint32_t, kAtOnce> hashes;
  for (const FactRef& ref : refs) index_.Prefetch(hashes.emplace_back(HashOf(ref.scope, ref.key)));
  for (size_t i = 0; i < refs.size(); ++i) {
    refs[i].hint.place = index_.Guess(hashes[i]).value_or(FactHint().place);
    PrefetchLine(At(refs[i].hint));
  }
  for (size_t i = 0; i < refs.size(); ++i) {
    FactRef& ref = refs[i];
    const Fact* guessed = At(ref.hint);
    ref.hint.place =
        guessed != nullptr && guessed->Is(ref) ? Found(ref.hint.place) : Find(ref, hashes[i]);
  }
}

uint32_t FactTable::Add(const FactRef& ref) {
  if (free_.empty()) {
    if (places_ % kChunk == 0) chunks_.push_back(std::make_unique<std::array<Fact, kChunk>>());
    free_.push_back(places_++);
  }
  const uint32_t place = free_.back();
  free_.pop_back();
  Fact& fact = (*this)[place];
  fact.scope = ref.scope;
  fact.key.append(ref.key);
  bytes_ += BytesBesideValue(ref.key);
  return place;
}

// Round and round, with a second chance for what was used since it last came up.
void FactTable::Evict(size_t most_bytes, uint64_t applied) {
  absl::InlinedVector<uint32_t, kAtOnce> doomed;
  for (uint32_t left = places_; left > 0 && bytes_ > most_bytes; --left) {
    if (++hand_ >= places_) hand_ = 0;
    Fact& fact = (*this)[hand_];
    if (fact.scope != Fact::kFree && !fact.used && fact.changed_in <= applied)
      doomed.push_back(hand_);
    fact.used = false;
    if (doomed.size() < kAtOnce) continue;
    Remove(doomed);
    doomed.resize(0);
  }
  Remove(doomed);
}

void FactTable::Remove(std::span<const uint32_t> places) {
  absl::InlinedVector<uint32_t, kAtOnce> hashes;
  for (const uint32_t place : places) {
    const Fact& fact = (*this)[place];
    index_.Prefetch(hashes.emplace_back(HashOf(fact.scope, fact.key)));
    PrefetchLine(fact.value.Address());
  }
  for (size_t i = 0; i < places.size(); ++i) {
    Fact& fact = (*this)[places[i]];
    bytes_ -= BytesBesideValue(fact.key) + fact.value.Bytes();
    index_.Erase(hashes[i], places[i]);
    // Assigning to a string would keep its buffer.
    std::destroy_at(&fact);
    std::construct_at(&fact);
    free_.push_back(places[i]);
  }
}

}  // namespace cellsync
