#include "core/flush/dirty.h"

#include <algorithm>
#include <utility>

#include "core/journal/omitted.h"
#include "core/model/prefetch.h"
#include "core/model/row_keys.h"

namespace cellsync {
namespace {

constexpr size_t kChangesAtOnce = 32;
constexpr size_t kResidenceBytes = 96;

size_t BytesOf(const Change& change) {
  return (2 * sizeof(RowWrite)) + (2 * change.key.size()) + change.before.Bytes() +
         change.after.BytesBeyond(change.before);
}

size_t BytesBesideChanges(const Entry& entry) {
  size_t bytes = sizeof(uint64_t) * (entry.owed.size() + entry.answered.size());
  for (const Remembered& remembered : entry.outcomes)
    bytes += sizeof(Remembered) + remembered.id.size() + remembered.outcome.size();
  for (const Rejected& rejected : entry.rejected) {
    bytes += sizeof(Rejected) + rejected.message.size() +
             (rejected.payload ? rejected.payload->size() : 0);
  }
  return bytes;
}

}  // namespace

void ShareOmitted(RowWrite& first, RowWrite& second) {
  if (!first.partial && !second.partial) return;
  second.before = Filled(second.before, first.after);
  second.after = Filled(second.after, second.before);
  first.before = Filled(first.before, second.before);
  first.after = second.before;
  first.partial = second.partial = true;
}

size_t Dirty::MostBytesFor(const Entry& entry) {
  size_t bytes = BytesBesideChanges(entry);
  for (const Change& change : entry.changes) bytes += BytesOf(change);
  for (const auto* families : {&entry.loaded, &entry.evicted}) {
    for (const Family& family : *families) {
      bytes += kResidenceBytes + family.key.size();
      for (const Change& row : family.rows) bytes += BytesOf(row);
    }
  }
  return bytes;
}

void Dirty::Add(const Step& step) {
  Require(step.from == flush_.to);
  const bool absorbs = step.entry && step.entry->absorbed;
  if (absorbs && flush_.seq) End();
  flush_.to = step.to;
  if (!step.entry) return;
  const Entry& entry = *step.entry;
  flush_.seq = entry.seq;
  if (entry.move) flush_.moved[entry.move->bucket] = entry.move->to;
  for (const auto& [partition, cursor] : entry.cursors) flush_.cursors[partition] = cursor;
  for (const auto& [sequence, last] : entry.sequences) flush_.sequences[sequence] = last;
  flush_.forgotten_through = std::max(flush_.forgotten_through, entry.forgotten_through);
  if (absorbs) {
    flush_.absorbed = step.entry;
    for (const Change& change : entry.changes) flush_.bytes += BytesOf(change);
  } else {
    flush_.changes += entry.changes.size() + entry.merged;
    AddChanges(entry.changes);
  }
  for (const Family& family : entry.loaded) AddResidence(family.table, family.key, true);
  for (const Family& family : entry.evicted) AddResidence(family.table, family.key, false);
  flush_.outcomes.insert(flush_.outcomes.end(), entry.outcomes.begin(), entry.outcomes.end());
  flush_.owed.insert(flush_.owed.end(), entry.owed.begin(), entry.owed.end());
  flush_.answered.insert(flush_.answered.end(), entry.answered.begin(), entry.answered.end());
  flush_.rejected.insert(flush_.rejected.end(), entry.rejected.begin(), entry.rejected.end());
  flush_.bytes += BytesBesideChanges(entry);
  const bool has_more_to_absorb = absorbs && !entry.absorbed->is_last;
  if (worst_churn_ >= most_churn_ || has_more_to_absorb) End();
}

// A few at a time and in passes, so that their waits for memory overlap.
void Dirty::AddChanges(const std::vector<Change>& changes) {
  std::array<uint32_t, kChangesAtOnce> hashes{};
  for (size_t first = 0; first < changes.size(); first += kChangesAtOnce) {
    const auto some =
        std::span(changes).subspan(first, std::min(kChangesAtOnce, changes.size() - first));
    for (size_t i = 0; i < some.size(); ++i) {
      hashes[i] = static_cast<uint32_t>(absl::HashOf(some[i].table, some[i].key));
      latest_.Prefetch(hashes[i]);
      Prefetch(some[i].before.Address());
      Prefetch(some[i].after.Address());
    }
    for (size_t i = 0; i < some.size(); ++i) {
      if (const auto place = latest_.Guess(hashes[i])) Prefetch(&flush_.writes[*place]);
    }
    for (size_t i = 0; i < some.size(); ++i) AddChange(some[i], hashes[i]);
  }
}

void Dirty::AddResidence(size_t table, const std::string& key, bool is_resident) {
  if (flush_.residence.insert_or_assign(std::pair(table, key), is_resident).second)
    flush_.bytes += kResidenceBytes + key.size();
}

void Dirty::AddChange(const Change& change, uint32_t hash) {
  const Table& table = model_.tables[change.table];
  if (table.is_only_in_postgres) {
    // No change follows such an insert. The key names the row only if it is parked.
    std::string key = change.key;
    if (key.empty()) key = fmt::format("{}.{}", flush_.to.offset, flush_.writes.size());
    flush_.writes.push_back(
        {.table = table.id, .key = std::move(key), .after = change.after, .structural = true});
    flush_.bytes += BytesOf(change);
    ++flush_.rows;
    return;
  }
  if (table.HeadsFamily() && !change.before) AddResidence(table.id, change.key, true);
  const bool structural = IsStructural(model_, change);
  std::vector<RowWrite>& writes = flush_.writes;
  const auto next_place = static_cast<uint32_t>(writes.size());
  const auto is_same_row = [&](uint32_t place) {
    return writes[place].table == change.table && IsSameText(writes[place].key, change.key);
  };
  uint32_t& latest = latest_.FindOrAdd(hash, is_same_row, [&] { return next_place; });
  RowWrite* last = latest == next_place ? nullptr : &writes[latest];
  const bool open = last != nullptr && !last->cascaded && !last->dropped;
  RowWrite write{.table = change.table,
                 .key = "",
                 .before = change.before,
                 .after = change.after,
                 .structural = structural,
                 .cascaded = change.cascaded,
                 .partial = change.partial};
  if (last != nullptr) ShareOmitted(*last, write);

  // A plain change concerns no other row, so it can ride on the row's last write, however early.
  if (open && !structural) {
    flush_.bytes += write.after.BytesBeyond(last->before) - last->after.BytesBeyond(last->before);
    last->after = std::move(write.after);
    return;
  }
  write.key = change.key;
  if (last != nullptr) write.previous = latest;
  if (open && !change.cascaded && !last->structural) {
    // Or it can wait for the next, which has to carry it, since a CHECK may span both.
    last->dropped = true;
    write.before = last->before;
  } else if (open && !change.cascaded && !last->before && !change.after &&
             table.referred_by.empty()) {
    last->dropped = write.dropped = true;
  }
  if (structural && !write.dropped) CountChurn(write);
  latest = next_place;
  flush_.bytes += BytesOf(change);
  writes.push_back(std::move(write));
}

void Dirty::CountChurn(const RowWrite& write) {
  if (!write.before) return;
  const auto count = [&](std::string text) {
    worst_churn_ = std::max(worst_churn_, ++churn_[{write.table, std::move(text)}]);
  };
  if (write.previous) count(write.key);
  const Table& table = model_.tables[write.table];
  for (const Unique& unique : table.uniques) {
    if (!Touches(write.before, write.after, unique.inputs)) continue;
    if (auto value = UniqueValue(table, unique, write.before)) count(*std::move(value));
  }
}

void Dirty::End() {
  flush_.rows += latest_.Size();
  ended_rows_ += flush_.rows;
  ended_bytes_ += flush_.bytes;
  ended_.push_back(std::exchange(flush_, {.from = flush_.to, .to = flush_.to}));
  latest_.Clear();
  churn_.clear();
  worst_churn_ = 0;
}

Flush Dirty::Take() {
  if (ended_.empty()) {
    End();
    // The next flush is likely to be as large.
    const Flush& last = ended_.back();
    latest_.Reserve(last.rows);
    flush_.writes.reserve(last.writes.size() + (last.writes.size() / 4));
  }
  Flush taken = std::move(ended_.front());
  ended_.pop_front();
  ended_rows_ -= taken.rows;
  ended_bytes_ -= taken.bytes;
  return taken;
}

}  // namespace cellsync
