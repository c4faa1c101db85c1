#include "core/flush/dirty.h"

#include <algorithm>
#include <utility>

#include "core/journal/omitted.h"
#include "core/model/prefetch.h"
#include "core/model/row_keys.h"

namespace cellsync {
namespace {

constexpr size_t kLookAhead = 8;

size_t BytesOf(const Change& change) {
  return (2 * sizeof(RowWrite)) + (2 * change.key.size()) + change.before.Bytes() +
         change.after.BytesBeyond(change.before);
}

size_t BytesBesideChanges(const Entry& entry) {
  size_t bytes = 0;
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
  return bytes;
}

void Dirty::Add(const Step& step) {
  Require(step.from == flush_.to);
  flush_.to = step.to;
  if (!step.entry) return;
  const Entry& entry = *step.entry;
  flush_.seq = entry.seq;
  if (entry.move) flush_.moved[entry.move->bucket] = entry.move->to;
  for (const auto& [partition, cursor] : entry.cursors) flush_.cursors[partition] = cursor;
  for (const auto& [sequence, last] : entry.sequences) flush_.sequences[sequence] = last;
  flush_.forgotten_through = std::max(flush_.forgotten_through, entry.forgotten_through);
  flush_.changes += entry.changes.size() + entry.merged;
  for (size_t i = 0; i < entry.changes.size(); ++i) {
    if (const size_t ahead = i + kLookAhead; ahead < entry.changes.size())
      latest_.prefetch({entry.changes[ahead].table, entry.changes[ahead].key});
    PrefetchAhead(i, entry.changes);
    AddChange(entry.changes[i]);
  }
  flush_.outcomes.insert(flush_.outcomes.end(), entry.outcomes.begin(), entry.outcomes.end());
  flush_.rejected.insert(flush_.rejected.end(), entry.rejected.begin(), entry.rejected.end());
  flush_.bytes += BytesBesideChanges(entry);
  if (worst_churn_ >= most_churn_) End();
}

void Dirty::AddChange(const Change& change) {
  const bool structural = IsStructural(model_, change);
  std::vector<RowWrite>& writes = flush_.writes;
  const auto [latest, first] = latest_.try_emplace({change.table, change.key}, writes.size());
  RowWrite* last = first ? nullptr : &writes[latest->second];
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
  if (last != nullptr) write.previous = latest->second;
  if (open && !change.cascaded && !last->structural) {
    // Or it can wait for the next, which has to carry it, since a CHECK may span both.
    last->dropped = true;
    write.before = last->before;
  } else if (open && !change.cascaded && !last->before && !change.after &&
             model_.tables[change.table].referred_by.empty()) {
    last->dropped = write.dropped = true;
  }
  if (structural && !write.dropped) CountChurn(write);
  latest->second = writes.size();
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
  flush_.rows = latest_.size();
  ended_rows_ += flush_.rows;
  ended_bytes_ += flush_.bytes;
  ended_.push_back(std::exchange(flush_, {.from = flush_.to, .to = flush_.to}));
  latest_.clear();
  churn_.clear();
  worst_churn_ = 0;
}

Flush Dirty::Take() {
  if (ended_.empty()) {
    End();
    // The next flush is likely to be as large.
    const Flush& last = ended_.back();
    latest_.reserve(last.rows);
    flush_.writes.reserve(last.writes.size() + (last.writes.size() / 4));
  }
  Flush taken = std::move(ended_.front());
  ended_.pop_front();
  ended_rows_ -= taken.rows;
  ended_bytes_ -= taken.bytes;
  return taken;
}

}  // namespace cellsync
