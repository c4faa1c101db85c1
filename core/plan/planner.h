// Decides events, one batch at a time. It does no I/O: it asks for the facts that it lacks.
//
//   planner.Begin(...);
//   do {
//     add events until planner.Full();
//     planner.SetTime(...);
//     while (reads = planner.Advance(), !reads.empty()) fetch `reads` into planner.Known();
//   } while (planner.CanGrow() && many more events are waiting);
//   entry = planner.Finish();
#pragma once

#include <absl/time/time.h>

#include <deque>
#include <string>
#include <vector>

#include "core/events/event.h"
#include "core/journal/entry.h"
#include "core/plan/call_counts.h"
#include "core/plan/cascade_scout.h"
#include "core/plan/cold.h"
#include "core/plan/known_ids.h"
#include "core/plan/ledger.h"
#include "core/routines/routine.h"
#include "core/turns/held_events.h"

namespace cellsync {

// Where the last term left off.
struct Progress {
  uint64_t seq = 0;
  Cursors cursors;
  std::vector<int64_t> sequences;
};

// What one entry does for the keys that are being built.
struct BuildStep {
  std::vector<std::string> swept{};
  std::map<size_t, int64_t> counted{};
  std::vector<std::pair<FactId, std::string>> additions{};  // To totals.
  bool starts_filling = false;
  // Rows of one table, as PostgreSQL has given them since the entry began.
  size_t table = 0;
  std::vector<PackedRow> rows{};
};

class Planner {
 public:
  // Of rows and outcomes. Encoding more would hold the loop up.
  static constexpr size_t kMostBatchBytes = size_t{8} << 20U;

  struct Settings {
    std::vector<std::string> topics;

    size_t cache_bytes = 0;
    // An entry ends at either of these.
    size_t batch_ops = 0;
    size_t batch_bytes = kMostBatchBytes;
    SessionRules session{};
    std::function<uint64_t()> random{};
    HeldEvents::Limits held_limits{};
    // Both or neither.
    CallCounts* call_counts = nullptr;
    std::function<absl::Duration()> stopwatch{};
    const Placement* placement = nullptr;  // Without it, no outcome waits for a cell.
  };

  Planner(const Model& model, Settings settings, Progress progress);

  // In place of the model's functions, whose signatures these must have.
  void SetLibrary(std::shared_ptr<const routine::Library> library) {
    library_ = std::move(library);
  }

  void Add(Event event);
  bool Idle() const { return waiting_.empty() && ids_.LeftToForget() + ids_.LeftToAnswer() == 0; }
  // The events that wait share their rounds of fetching.
  bool Full() const;
  bool HasWholePart() const { return waiting_ops_ >= std::min(part_weight_, window_ops_); }
  KnownIds& Ids() { return ids_; }

  // `applied` is how many of this planner's entries are in every store that is read. `most_bytes`
  // can end the entry before `batch_bytes` does.
  void Begin(uint64_t applied, size_t part_weight, size_t most_bytes = SIZE_MAX);
  // For the events that are waiting.
  void SetTime(absl::Time now);
  // Returns the reads that it needs to go on; none when no event is waiting or the entry is full.
  std::vector<Read> Advance();
  bool CanGrow() const { return !is_cut_short_ && !EntryIsFull(); }
  // Nullopt if there is nothing to write down, since every event has been held.
  std::optional<Entry> Finish();

  // In place of Finish, if the entry has changed nothing.
  void Abandon();

  // The events that wait for cold rows.
  HeldEvents& AwaitingRows() { return awaiting_rows_; }
  const HeldEvents& AwaitingRows() const { return awaiting_rows_; }
  // In place of Advance: makes the entry that loads what is cold of the answer. Returns the reads
  // that it needs first.
  std::vector<Read> Load(ColdAnswer& answer);
  // Takes all those events back. Returns the partitions to be read again, and from where.
  std::vector<std::pair<HeldEvents::Source, Cursor>> ResumeAfterLoad();
  // In place of Advance.
  void Evict(std::vector<Family> families, int64_t flushed);

  // In place of Advance. Returns the reads that it needs first.
  std::vector<Read> Build(const BuildStep& step);

  // The events that wait for a turn.
  HeldEvents& Held() { return held_; }
  const HeldEvents& Held() const { return held_; }
  // Marks those whose ids are known, or are earlier in the list. Returns the reads that it needs
  // first.
  std::vector<Read> FindRepeats(std::vector<Handed>& events);
  // Takes back the events of partitions that are no longer held. Returns those to be read again.
  std::vector<HeldEvents::Source> Resume(HeldEvents::Released released);
  // In place of Advance: makes the entry that absorbs a page. Returns the reads that it needs
  // first.
  std::vector<Read> Absorb(const Turn& turn, const InboxPage& page);

  Facts& Known() { return facts_; }
  const std::vector<int64_t>& Sequences() const { return ledger_.Sequences(); }
  uint64_t Seq() const { return seq_; }
  const Cursors& Consumed() const { return cursors_; }

 private:
  enum class Result : uint8_t { kDecided, kHeld, kNeedsFacts };

  // How far the entry has got in one partition.
  struct Consumption {
    int64_t next = 0;
    std::optional<EventRecord> last{};
  };

  bool EntryIsFull() const;
  bool HasWorkedEnough() const;
  Result DecideFirst();
  Result DecideRepeat(const std::string& id, uint64_t key_hash, uint64_t first_seq);
  void AbsorbVerdict(const Verdict& verdict, CellSet cells);
  CellSet CellsOf(const std::vector<Change>& changes, std::span<const Op> ops = {}) const;
  void Conclude(Event& event, Fault fault, const Effects& effects);
  void PrepareCalls(Event& event) const;
  Result AwaitRows(bool has_new_wants);
  void AskForLaterEvents(size_t most, bool skips_most);
  Event TakeFirst();
  void ConsumeFirst();
  void CountAsWaiting(const Event& event);

  const Model& model_;
  const Settings settings_;
  std::shared_ptr<const routine::Library> library_;
  Facts facts_;
  Ledger ledger_;
  EntryBuilder builder_;
  KnownIds ids_;
  Circumstances circumstances_;
  uint64_t seq_;
  Cursors cursors_;
  const size_t window_ops_;  // How many may wait.
  std::deque<Event> waiting_;
  HeldEvents held_;
  HeldEvents awaiting_rows_;
  size_t waiting_ops_ = 0;
  size_t wanted_ = 0;  // How many of the waiting events have had their rows asked for.
  size_t waiting_bytes_ = 0;
  // How many events are run on guesses. It follows what fits an entry, since referrers are not
  // kept from one to the next.
  size_t lookahead_;

  // Of the entry that is being planned.
  size_t part_weight_ = 1;
  size_t most_bytes_ = 0;
  std::map<HeldEvents::Source, Consumption> consumed_;
  std::optional<CascadeScout> scout_;
  int rounds_ = 0;  // Since no event was waiting.
  size_t entry_events_ = 0;
  size_t entry_ops_ = 0;
  size_t work_before_round_ = 0;
  size_t rejected_bytes_ = 0;
  int64_t now_ms_ = 0;
  bool has_advanced_ = false;
  bool is_loading_ = false;
  bool is_cut_short_ = false;
};

}  // namespace cellsync
