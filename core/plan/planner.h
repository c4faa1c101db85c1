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
    absl::Duration remember;
    size_t cache_bytes = 0;
    // A batch ends here, so that its EXEC does not hold up a cell's readers.
    size_t batch_ops = 0;
    uint64_t seed = 0;
  };

  Planner(const Model& model, Settings settings, Progress progress);

  void Add(Event event);
  bool Idle() const { return waiting_.empty() && to_forget_.empty(); }
  // It takes events for several entries, and fetches for them together.
  bool Full() const;
  bool HasWholeBatch() const { return waiting_ops_ >= settings_.batch_ops; }
  // The next entry forgets these ids, which are the oldest remembered.
  void Forget(std::vector<Remembered> expired) { to_forget_ = std::move(expired); }

  // `applied` is how many of this planner's entries every Redis follower has.
  void Begin(absl::Time now, uint64_t applied);
  // Returns the reads that it needs to go on; none when the batch is done.
  std::vector<Read> Advance();
  Entry Finish();

  // In place of Advance: puts in `move` those of its rows, given by table and key, that exist.
  // Returns the reads that it needs first.
  std::vector<Read> Gather(Move& move);

  Facts& Known() { return facts_; }
  const Cursors& Consumed() const { return cursors_; }

 private:
  enum class Verdict : uint8_t { kDecided, kNeedsFacts };

  // For some waiting events from `first` on. Returns where it stopped.
  size_t WantAddressed(size_t first);
  void ForgetExpired();
  bool BatchIsFull() const;
  Verdict Decide(Event& event);
  bool IsRepeat(const Event& event);
  void Conclude(Event& event, Fault fault, const std::string& keys);
  void AskForLaterEvents();
  void Consume(const EventRecord& record);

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
  std::vector<Remembered> to_forget_;
  Entry entry_;
  Cursor* cursor_ = nullptr;  // The entry's last used: records come in runs from one partition.
  std::pair<size_t, int32_t> cursor_of_;
  int rounds_ = 0;
  size_t entry_ops_ = 0;
};

}  // namespace cellsync
