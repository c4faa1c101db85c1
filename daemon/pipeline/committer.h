// Takes planned entries through the journal, which commits them, and then to the followers.
#pragma once

#include <deque>
#include <vector>

#include "daemon/pipeline/flusher.h"

namespace cellsync {

class Committer : public Pinned {
 public:
  // `progress` is notified when an entry has been committed or applied. `placement` follows what is
  // applied.
  Committer(Stores& stores, const Installation& installation, Placement& placement,
            Producer& journal, Flusher& flusher, Signal& progress);

  void Start();

  // No entry may follow a move before that has been applied.
  void Submit(Entry entry);
  // Sends what has been submitted. Entries that go together share a request and the broker's sync.
  void Append();
  // Entries submitted from now on are dropped: their events are read again in the next term.
  void Close();

  bool IsClosed() const { return closed_; }
  // Whether the entries in flight are at their limit, or dirty state may be once they are
  // committed.
  bool IsFull() const;
  size_t InFlight() const { return in_flight_.size(); }
  // Where the journal is once all that was submitted has landed.
  const Position& Head() const { return head_; }
  // What every Redis follower has, as a position and as a number of this term's entries.
  const Position& Applied() const { return applied_; }
  uint64_t AppliedEntries() const { return applied_entries_; }
  // The offset that one server has.
  int64_t OffsetOf(size_t server) const;

 private:
  struct Submitted {
    Step step;
    absl::Duration at;
    size_t dirty_bytes;
    std::vector<std::string> records;  // Until they are sent.
    std::vector<Commands> writes;      // By server.
    std::vector<std::vector<size_t>> phases;
    std::vector<Future<StatusOr<int64_t>>> reports{};
  };

  Submitted& Numbered(uint64_t number) { return in_flight_[number - applied_entries_]; }
  Task<Status> AwaitReports();
  Task<Status> ApplyTo(size_t server);
  bool IsTurnOf(size_t server);
  void RetireApplied();

  Stores& stores_;
  const Model& model_;
  Placement& placement_;
  Producer& journal_;
  Flusher& flusher_;
  Signal& progress_;
  Position head_;
  Position applied_;
  uint64_t committed_seq_;
  std::deque<Submitted> in_flight_;
  // How many of this term's entries have got so far.
  uint64_t sent_entries_ = 0;
  uint64_t committed_entries_ = 0;
  std::vector<uint64_t> entries_on_;  // By server.
  uint64_t applied_entries_ = 0;
  size_t coming_bytes_ = 0;  // Of dirty state, in entries that are not committed yet.
  size_t in_flight_bytes_ = 0;
  bool closed_ = false;
  Signal sent_;
  Signal turn_changed_;
};

}  // namespace cellsync
