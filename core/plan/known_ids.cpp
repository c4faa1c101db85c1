#include "core/plan/known_ids.h"

#include <algorithm>
#include <array>

namespace cellsync {

std::optional<uint64_t> KnownIds::FirstSeq(const std::string& id, FactHint hint) {
  const PackedRow fact = facts_.Get(FactRef::OfId(id, hint));
  if (!fact) return std::nullopt;
  const uint64_t seq = ToNumber<uint64_t>(fact[0].value_or("")).value_or(0);
  return seq > forgotten_through_ ? std::optional(seq) : std::nullopt;
}

Value KnownIds::FirstOutcome(const std::string& id, uint64_t seq) {
  const PackedRow fact = facts_.Get(FactRef::OfId(id));
  if (fact.Size() > 1) return Value(fact[1]);
  return facts_.GetText({FactId::Kind::kOutcome, 0, seq, id});
}

CellSet KnownIds::FirstCells(const std::string& id) {
  const PackedRow fact = facts_.Get(FactRef::OfId(id));
  return fact.Size() > 2 ? ToNumber<CellSet>(fact[2].value_or("")).value_or(kAllCells) : 0;
}

// This also ties the events of one id together.
void KnownIds::Know(const Remembered& outcome, FactHint hint) {
  const std::string seq = std::to_string(outcome.seq);
  const std::string cells = std::to_string(outcome.cells);
  facts_.Put(FactRef::OfId(outcome.id, hint),
             PackedRow(std::array<ValueView, 3>{seq, outcome.outcome, cells}));
}

void KnownIds::Remember(uint64_t key_hash, FactHint hint, Remembered outcome) {
  Know(outcome, hint);
  builder_.AddEvent(key_hash, ledger_);
  builder_.AddOutcome(std::move(outcome));
}

void KnownIds::Repeat(uint64_t key_hash, Remembered first) {
  Know(first);
  builder_.AddEvent(key_hash, ledger_);
  builder_.AddRepeated(std::move(first));
}

void KnownIds::Forget(std::vector<Remembered> expired) {
  for (Remembered& one : expired) to_forget_.push_back({.id = std::move(one.id), .seq = one.seq});
}

void KnownIds::Answer(std::vector<Remembered> owed) {
  std::ranges::move(owed, std::back_inserter(to_answer_));
}

void KnownIds::ForgetExpired() {
  if (to_forget_.empty()) return;
  Entry& entry = builder_.Draft();
  entry.forgotten_through = forgotten_through_ = to_forget_.back().seq;
  entry.forgotten = std::exchange(to_forget_, {});
}

void KnownIds::AnswerOwed() {
  const uint64_t misses = facts_.Misses();
  for (const Remembered& owed : to_answer_) facts_.Ask(FactRef::OfId(owed.id));
  if (facts_.Misses() > misses) return;
  for (Remembered& owed : std::exchange(to_answer_, {})) {
    builder_.Draft().answered.push_back(owed.seq);
    // The id may have been forgotten since, and even used again. Then its key is the later event's.
    const std::optional<uint64_t> current = FirstSeq(owed.id);
    if (current && current != owed.seq) continue;
    if (!current) forgotten_through_ = std::max(forgotten_through_, owed.seq);
    Repeat(0, std::move(owed));
  }
}

}  // namespace cellsync
