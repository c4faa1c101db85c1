// A turn is a moment between two entries in which PostgreSQL holds everything, and changes the
// cached tables by itself: for other sessions, or for events that were handed over. Triggers copy
// the changes to the inbox, from which the journal absorbs them.
#pragma once

#include <absl/time/time.h>

#include <limits>

#include "core/journal/entry.h"

namespace cellsync {

constexpr absl::Duration kLongestTurn = absl::Hours(24);

// What became of one event in a turn. It gets its `seq` when it is absorbed.
struct Verdict {
  std::optional<std::string> id{};
  std::string digest{};
  bool is_repeat = false;  // Then only the id means anything.
  Decider decider = Decider::kCellsync;
  int64_t decided_ms = 0;
  Effects effects{};
  Fault fault{};
  // Only with a fault.
  Partition partition{};
  int64_t offset = 0;
  std::optional<std::string> payload{};

  Remembered AsRemembered(uint64_t seq) const;
  Rejected AsRejected(uint64_t seq) const;
};

struct TurnEvents {
  size_t taken = 0;     // Of those that were offered.
  std::string stall{};  // Why the next one could not run, if it was tried.
  Cursors cursors{};
  std::vector<Verdict> verdicts{};
};

// The inbox is read in the order of its rows' places. All changes of a key have one place.
constexpr int64_t kBeforeAllPlaces = std::numeric_limits<int64_t>::min();

// The turn that PostgreSQL has had since its position. There is at most one.
struct Turn {
  enum class Phase : uint8_t {
    kOpen,
    kDraining,  // It admits no more sessions.
    kClosed,
    kLost,  // The journal has a turn that PostgreSQL lacks, and that is being written again.
  };

  uint64_t id = 0;
  Phase phase = Phase::kOpen;
  // Of the transactions that have committed in it, so that a lost one shows. 0: none has.
  int64_t digest = 0;
  // The tables that they wrote, whose changes are not all in the inbox.
  std::vector<std::string> wrote_elsewhere{};
  int64_t absorbed_through = kBeforeAllPlaces;
  TurnEvents events{};
};

// The error for a turn that PostgreSQL has lost, and that cannot be written again.
Status LostTurn(std::string_view cause);

// What one entry absorbs.
struct InboxPage {
  std::vector<Change> changes{};  // One for each key.
  int64_t through = 0;            // The last place that it covers.
  bool is_last = false;
  // With the last: where those sequences stand that the planner has otherwise.
  std::map<size_t, int64_t> sequences{};
};

// A session that has asked for a turn.
struct Visitor {
  int64_t pid = 0;
  bool is_host = false;                       // It keeps the turn open for others.
  std::optional<absl::Duration> time_left{};  // Unset until it is inside.

  bool IsWaiting() const { return !time_left; }
  bool IsInside() const { return time_left > absl::ZeroDuration(); }
};

// What the daemon gives PostgreSQL to start a turn of either kind.
struct TurnStart {
  uint64_t id = 0;
  Position at{};
  std::map<size_t, int64_t> sequences{};  // Those that PostgreSQL may be behind on.
};

}  // namespace cellsync
