#include "core/plan/ledger.h"

#include <map>
#include <set>
#include <utility>

#include "core/model/row_keys.h"
#include "core/plan/totals.h"

namespace cellsync {

void Ledger::Record(Change change) {
  const Table& table = model_.tables[change.table];
  constexpr size_t kBytesLikeOneChange = 256;
  if (table.is_only_in_postgres) {
    notes_.push_back({.place = nullptr, .is_first = true});
  } else {
    if (table.HeadsFamily() && !change.after && !change.is_cold)
      facts_.Put(FactRef::OfTombstone(table.id, change.key), TextFact(""));
    notes_.push_back(facts_.Put(FactRef::OfRow(table, change.key), change.after));
    Relink(table, change);
    if (!model_.functions.empty()) Regroup(table, change);
    Count(table, change);
  }
  const size_t new_bytes = change.after.BytesBeyond(change.before);
  bytes_ += new_bytes + (notes_.back().is_first ? change.before.Bytes() : 0);
  work_ += 1 + (new_bytes / kBytesLikeOneChange);
  changes_.push_back(std::move(change));
}

void Ledger::Relink(const Table& table, const Change& change) {
  for (const size_t id : table.foreign_keys) {
    const ForeignKey& key = model_.foreign_keys[id];
    if (!Touches(change.before, change.after, key.columns)) continue;
    for (const auto& [row, refers] :
         {std::pair(RowView(change.before), false), std::pair(RowView(change.after), true)}) {
      auto parent = row ? Reference(model_, key, row) : std::nullopt;
      if (parent)
        facts_.Link(FactId::Of(FactId::Kind::kReferrers, table.id, id, *std::move(parent)),
                    change.key, refers);
    }
  }
}

// Only functions read an index.
void Ledger::Regroup(const Table& table, const Change& change) {
  for (size_t index = 0; index < table.indexes.size(); ++index) {
    const Grouping& grouping = table.indexes[index];
    const Columns& inputs = grouping.predicate ? grouping.inputs : grouping.by;
    if (grouping.by.empty() || !Touches(change.before, change.after, inputs)) continue;
    for (const auto& [row, is_member] :
         {std::pair(RowView(change.before), false), std::pair(RowView(change.after), true)}) {
      for (std::string& group : IndexGroups(table, grouping, row))
        facts_.Link(FactId::Of(FactId::Kind::kMembers, table.id, index, std::move(group)),
                    change.key, is_member);
    }
  }
}

void Ledger::Count(const Table& table, const Change& change) {
  for (size_t index = 0; index < table.counters.size(); ++index) {
    const Grouping& counter = table.counters[index];
    if (counter.is_unbuilt && !counts_unbuilt_) continue;
    std::map<std::string, std::string> differences;
    AddDifferences(table, counter, change.before, change.after, differences);
    for (const auto& [group, difference] : differences)
      AddToTotal(FactId::Of(FactId::Kind::kTotal, table.id, index, group), difference);
  }
}

void Ledger::AddToTotal(const FactId& id, const std::string& amount) {
  if (IsZeroTotal(amount)) return;
  const Table& table = model_.tables[id.table];
  const std::string total =
      AddTotals(table, table.counters[id.part], facts_.GetText(id).value_or("0"), amount);
  totals_.emplace_back(id, facts_.Put(id, TextFact(total)));
}

void Ledger::NoteEmptiedCollections(size_t first) {
  std::set<std::pair<size_t, std::string_view>> seen;
  for (size_t i = changes_.size(); i > first; --i) {
    Change& change = changes_[i - 1];
    if (change.after || change.is_cold) continue;
    for (const size_t id : model_.tables[change.table].foreign_keys) {
      const std::string_view owner = OwnerKey(change.key);
      if (!model_.foreign_keys[id].is_collection || !seen.emplace(id, owner).second) continue;
      change.empties_collection = !facts_.HasReferrers(
          FactId::Of(FactId::Kind::kReferrers, change.table, id, std::string(owner)));
    }
  }
}

std::optional<int64_t> Ledger::Allocate(size_t sequence) {
  const Sequence& rules = model_.sequences[sequence];
  int64_t next = 0;
  if (__builtin_add_overflow(sequences_[sequence], rules.increment, &next) ||
      rules.IsPast(next, rules.last))
    return std::nullopt;
  Raise(sequence, next);
  return next;
}

void Ledger::Raise(size_t sequence, int64_t used) {
  const Sequence& rules = model_.sequences[sequence];
  if (rules.IsPast(used, rules.last)) used = rules.last;
  if (rules.IsPast(used, sequences_[sequence])) Set(sequence, used);
}

void Ledger::RaisePast(const Column& column, ValueView value) {
  if (!column.sequence) return;
  const Sequence& rules = model_.sequences[*column.sequence];
  const auto used = ToNumber(value.value_or(""));
  if (used && !rules.is_shared && !rules.IsPast(*used, column.ceiling))
    Raise(*column.sequence, *used);
}

void Ledger::Set(size_t sequence, int64_t last) {
  sequence_moves_.emplace_back(sequence, std::exchange(sequences_[sequence], last));
}

Ledger::Mark Ledger::Here() const {
  return {.facts = facts_.Here(),
          .changes = changes_.size(),
          .totals = totals_.size(),
          .sequence_moves = sequence_moves_.size(),
          .bytes = bytes_};
}

void Ledger::RollBack(const Mark& mark) {
  facts_.RollBack(mark.facts);
  changes_.resize(mark.changes);
  notes_.resize(mark.changes);
  totals_.resize(mark.totals);
  for (; sequence_moves_.size() > mark.sequence_moves; sequence_moves_.pop_back()) {
    sequences_[sequence_moves_.back().first] = sequence_moves_.back().second;
  }
  bytes_ = mark.bytes;
}

std::map<size_t, int64_t> Ledger::TakeSequences() {
  std::map<size_t, int64_t> moved;
  for (const auto& [sequence, before] : sequence_moves_) moved[sequence] = sequences_[sequence];
  sequence_moves_.clear();
  return moved;
}

}  // namespace cellsync
