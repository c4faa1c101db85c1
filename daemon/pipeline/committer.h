// Takes planned entries through the journal, which commits them, and then to the followers.
#pragma once

#include <deque>
#include <vector>

#include "core/plan/part_size.h"
#include "daemon/pipeline/flusher.h"
#include "daemon/recovery/recovery.h"
#include "daemon/stores/entry_writes.h"

namespace cellsync {

class Committer : public Pinned {
 public:
  // `progress` is notified when an entry has been committed or applied. `placement` follows what is
  // applied.
  Committer(Stores& stores, const Installation& installation, Placement& placement,
            const IdState& ids, Producer& journal, Flusher& flusher, Signal& progress);

  void Start();

  // No entry may follow a move before that has been applied. The loop turns during a large one.
  Task<Status> Submit(const std::shared_ptr<const Entry>& entry);
  // Sends what has been submitted. Entries that go together share a request and the broker's sync.
  void Append();
  // Entries submitted from now on are dropped: their events are read again in the next term.
  void Close();

  bool IsClosed() const { return closed_; }
  // Whether the entries in flight are at their limit, or dirty state may be once they are
  // committed.
  bool IsFull() const;
  size_t InFlight() const { return in_flight_.size(); }
  size_t Unsent() const { return applied_entries_ + in_flight_.size() - sent_entries_; }
  size_t Uncommitted() const { return applied_entries_ + in_flight_.size() - committed_entries_; }
  // How much the next entry's parts may weigh.
  size_t PartWeight() const { return part_size_.Weight(); }
  // Wherever common is, from what every follower has to the head.
  IdCounts PossibleIdCounts() const;
  // Where the journal is once all that was submitted has landed.
  const Position& Head() const { return head_; }
  // What every Redis follower has that is not out, as a position and as a number of this term's
  // entries.
  const Position& Applied() const { return applied_; }
  uint64_t AppliedEntries() const { return applied_entries_; }
  // The offset that one server has.
  int64_t OffsetOf(size_t server) const;

  // Entries no longer wait for the server. False if they have to, since a bucket is moving to it.
  bool PutOut(size_t server);
  // Entries stay in flight for a server that is out, from the position that this returns, until it
  // has caught up that far or is put out again.
  Position AwaitReturn(size_t server);
  // False if it has been put out again.
  bool TakeBack(size_t server);
  bool IsAwaited(size_t server) const {
    return !stores_.out.contains(server) || servers_[server].is_returning;
  }

  const Withheld& OutcomesWithheld() const { return outcomes_.Owed(); }
  // Goes up whenever a server is put out.
  uint64_t Outages() const { return outages_; }
  // Once they have all been shown, and no server is out.
  void SettleWithheld();

 private:
  struct Server {
    uint64_t entries = 0;  // Of this term.
    uint64_t outages = 0;
    bool is_returning = false;
    int64_t offset_when_out = 0;
  };
  struct Submitted {
    Step step;
    absl::Duration at;
    size_t dirty_bytes;
    uint64_t id_count;                 // After it.
    std::vector<std::string> records;  // Until they are sent.
    std::vector<Part> parts;
    std::shared_ptr<EntryWrites> writes;
    std::vector<std::vector<size_t>> phases;
    std::vector<Future<StatusOr<int64_t>>> reports{};
  };

  Submitted& Numbered(uint64_t number) { return in_flight_[number - applied_entries_]; }
  Task<StatusOr<EntryWrites>> MakeWrites(const std::vector<Part>& parts);
  void NoteTimes(size_t server, const Entry& entry, std::span<const Follower::PartWrites> parts);
  Task<Status> AwaitReports();
  Task<Status> ApplyTo(size_t server);
  Task<Status> ApplyNext(size_t server);
  Task<Status> WriteSettled();
  bool IsTurnOf(size_t server);
  CellSet CellsLacking(uint64_t number) const;
  void RetireApplied();

  Stores& stores_;
  const Model& model_;
  Placement& placement_;
  Producer& journal_;
  Flusher& flusher_;
  Signal& progress_;
  IdWriter ids_;            // As of the head.
  OutcomeWriter outcomes_;  // As of common.
  uint64_t applied_id_count_;
  PartSize part_size_;
  uint64_t parts_worth_timing_ = 0;
  Position head_;
  Position applied_;
  uint64_t committed_seq_;
  std::deque<Submitted> in_flight_;
  // How many of this term's entries have got so far.
  uint64_t sent_entries_ = 0;
  uint64_t committed_entries_ = 0;
  std::vector<Server> servers_;
  uint64_t applied_entries_ = 0;
  size_t coming_bytes_ = 0;  // Of dirty state, in entries that are not committed yet.
  size_t in_flight_bytes_ = 0;
  uint64_t outages_ = 0;
  bool settles_withheld_ = false;
  bool closed_ = false;
  Signal sent_;
  Signal turn_changed_;
};

}  // namespace cellsync
