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
            Producer& journal, Flusher& flusher, Signal& progress)
      : stores_(stores),
        model_(installation.model),
        placement_(placement),
        journal_(journal),
        flusher_(flusher),
        progress_(progress),
        head_(installation.stored.position),
        applied_(head_),
        committed_seq_(installation.stored.seq) {}

  // Three tasks that run side by side.
  Task<Status> Append();
  Task<Status> AwaitReports();
  Task<Status> ApplyToRedis();

  void Submit(Entry entry);
  // Entries submitted from now on are dropped: their events are read again in the next term.
  void Close() { closed_ = true; }

  bool IsClosed() const { return closed_; }
  size_t InFlight() const { return appending_.size() + committed_.size(); }
  // Where the journal is once all that was submitted has landed.
  const Position& Head() const { return head_; }
  // What every Redis follower has, as a position and as a number of this term's entries.
  const Position& Applied() const { return applied_; }
  uint64_t AppliedEntries() const { return applied_entries_; }

 private:
  struct Submitted {
    Step step;
    absl::Duration at;
    std::vector<std::string> records;  // Until they are sent.
    std::vector<Future<StatusOr<int64_t>>> reports{};
  };

  Task<Status> Apply(const Step& step);

  Stores& stores_;
  const Model& model_;
  Placement& placement_;
  Producer& journal_;
  Flusher& flusher_;
  Signal& progress_;
  Position head_;
  Position applied_;
  uint64_t committed_seq_;
  uint64_t applied_entries_ = 0;
  bool closed_ = false;
  std::deque<Submitted> appending_;
  std::deque<Submitted> committed_;
  Signal submitted_;
  Signal sent_;
};

}  // namespace cellsync
