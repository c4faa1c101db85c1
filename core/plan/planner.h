// Decides events, one batch at a time. It does no I/O: it asks for the facts that it lacks.
//
//   planner.Begin(...);
//   while (reads = planner.Advance(), !reads.empty()) fetch `reads` into planner.Known();
//   entry = planner.Finish();
#pragma once

#include <absl/time/time.h>

#include <deque>
#include <string>
#include <vector>

#include "core/events/event.h"
#include "core/journal/entry.h"
#include "core/plan/cascade_scout.h"
#include "core/plan/ledger.h"

namespace cellsync {

// Where the last term left off.
struct Progress {
  uint64_t seq = 0;
  Cursors cursors;
  std::vector<int64_t> sequences;
};

// When an id's first event was published, and which event that was: "published_ms seq".
std::string IdStamp(const Remembered& remembered);

class Planner {
 public:
  struct Settings {
    std::vector<std::string> topics;

    size_t cache_bytes = 0;
    // A batch ends here, so that its EXEC does not hold up a cell's readers.
    size_t batch_ops = 0;
    SessionRules session{};
    std::function<uint64_t()> random{};
  };

  Planner(const Model& model, Settings settings, Progress progress);

  void Add(Event event);
  bool Idle() const { return waiting_.empty() && to_forget_.empty(); }
  // It takes events for several entries, and fetches for them together.
  bool Full() const;
  bool HasWholeBatch() const { return waiting_ops_ >= settings_.batch_ops; }
  // The next entries forget these ids, which are the oldest remembered. Each forgets more than it
  // can remember, so that this keeps up with any load.
  void Forget(std::vector<Remembered> expired);
  size_t LeftToForget() const { return to_forget_.size(); }

  // `applied` is how many of this planner's entries every Redis follower has.
  void Begin(absl::Time now, uint64_t applied);
  // Returns the reads that it needs to go on; none when the batch is done.
  std::vector<Read> Advance();
  Entry Finish();

  // In place of Advance: keeps those of a moving bucket's `rows`, given by table and key, that
  // exist. Returns the reads that it needs first.
  std::vector<Read> Gather(std::vector<Change>& rows);

  Facts& Known() { return facts_; }
  const Cursors& Consumed() const { return cursors_; }

 private:
  enum class Verdict : uint8_t { kDecided, kNeedsFacts };

  // How far the entry has got in one partition.
  struct Consumption {
    int64_t next = 0;
    std::optional<EventRecord> last{};
  };

  // For some waiting events from `first` on. Returns where it stopped.
  size_t WantAddressed(size_t first);
  // False if it lacks a fact.
  bool ForgetExpired();
  bool BatchIsFull() const;
  Verdict Decide(Event& event);
  bool IsRepeat(const Event& event);
  void Conclude(const Event& event, Fault fault, const std::string& keys);
  void AskForLaterEvents();
  void ConsumeFirst();

  const Model& model_;
  const Settings settings_;
  Facts facts_;
  Ledger ledger_;
  Circumstances circumstances_;
  uint64_t seq_;
  Cursors cursors_;
  std::deque<Event> waiting_;
  size_t waiting_ops_ = 0;
  size_t wanted_ = 0;  // How many of the waiting events have had their rows asked for.
  size_t waiting_bytes_ = 0;
  std::deque<Remembered> to_forget_;
  // How many events are run on guesses. It follows what fits an entry, since referrers are not
  // kept from one to the next.
  size_t lookahead_;

  // Of the entry that is being planned.
  Entry entry_;
  std::map<std::pair<size_t, int32_t>, Consumption> consumed_;
  std::optional<CascadeScout> scout_;
  int rounds_ = 0;
  size_t entry_events_ = 0;
  size_t entry_ops_ = 0;
  size_t outcome_bytes_ = 0;
  size_t work_before_round_ = 0;
  bool has_forgotten_ = false;
};

}  // namespace cellsync
