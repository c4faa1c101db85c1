#include "daemon/progress/journal_tail.h"

#include "daemon/stores/journal_reader.h"

namespace cellsync {

Task<StatusOr<JournalTail>> ReadJournalTail(Stores& stores, const Installation& installation,
                                            absl::Duration at_most) {
  const absl::Duration deadline = stores.scope.Clock().Elapsed() + at_most;
  const Stored& stored = installation.stored;
  JournalTail tail{.head = stored.position, .seq = stored.seq, .cursors = stored.cursors};
  CO_ASSIGN_OR_RETURN(const int64_t start, co_await JournalStart(stores));
  CO_ASSIGN_OR_RETURN(const int64_t end, co_await JournalEnd(stores));
  tail.continues = stored.position.offset >= start && stored.position.offset < end;
  Chain chain(installation.model, stored.position);
  absl::flat_hash_set<size_t> rows;  // Hashes, since a restored database can be a day behind.
  for (JournalReader reader(stores, stored.position.offset, end - 1);
       tail.continues && !reader.Done();) {
    CO_ASSIGN_OR_RETURN(const JournalRecord record, co_await reader.Next());
    if (stores.scope.Clock().Elapsed() > deadline) {
      co_return AnswerIsNo("PostgreSQL is {} journal records behind, too many to count their rows",
                           end - 1 - stored.position.offset);
    }
    const auto step = chain.Feed(record);
    tail.continues = step.ok();
    if (!step.ok() || !*step || !(*step)->entry) continue;
    const Entry& entry = *(*step)->entry;
    if (!tail.oldest) tail.oldest = absl::FromUnixMillis(record.published_ms);
    tail.seq = entry.seq;
    for (const auto& [partition, cursor] : entry.cursors) tail.cursors[partition] = cursor;
    for (const Change& change : entry.changes) rows.insert(absl::HashOf(change.table, change.key));
  }
  tail.head = chain.Reached();
  tail.dirty_rows = rows.size();
  co_return tail;
}

}  // namespace cellsync
