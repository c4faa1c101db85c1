#include "core/flush/dirty.h"

#include <algorithm>
#include <utility>

#include "core/model/prefetch.h"

namespace cellsync {
namespace {

constexpr size_t kLookAhead = 8;

size_t BytesOf(const Change& change) {
  return (2 * sizeof(RowWrite)) + (2 * change.key.size()) + change.before.Bytes() +
         change.after.Bytes();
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
  bytes_ += BytesBesideChanges(entry);
}

void Dirty::AddChange(const Change& change) {
  const bool structural = IsStructural(model_, change);
  std::vector<RowWrite>& writes = flush_.writes;
  const auto [latest, first] = latest_.try_emplace({change.table, change.key}, writes.size());
  RowWrite* last = first ? nullptr : &writes[latest->second];
  const bool open = last != nullptr && !last->cascaded && !last->dropped;

  // A plain change concerns no other row, so it can ride on the row's last write, however early.
  if (open && !structural) {
    bytes_ += change.after.Bytes() - last->after.Bytes();
    last->after = change.after;
    return;
  }
  RowWrite write{.table = change.table,
                 .key = change.key,
                 .before = change.before,
                 .after = change.after,
                 .structural = structural,
                 .cascaded = change.cascaded};
  if (last != nullptr) write.previous = latest->second;
  if (open && !change.cascaded && !last->structural) {
    // Or it can wait for the next, which has to carry it, since a CHECK may span both.
    last->dropped = true;
    write.before = last->before;
  } else if (open && !change.cascaded && !last->before && !change.after &&
             model_.tables[change.table].referred_by.empty()) {
    last->dropped = write.dropped = true;
  }
  latest->second = writes.size();
  bytes_ += BytesOf(change);
  writes.push_back(std::move(write));
}

Flush Dirty::Take() {
  Flush taken = std::exchange(flush_, {.from = flush_.to, .to = flush_.to});
  // The next flush is likely to be as large.
  const size_t rows = latest_.size();
  latest_.clear();
  latest_.reserve(rows);
  flush_.writes.reserve(taken.writes.size() + (taken.writes.size() / 4));
  bytes_ = 0;
  return taken;
}

}  // namespace cellsync
