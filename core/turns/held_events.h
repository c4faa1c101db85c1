// The partitions whose next event waits for PostgreSQL, to decide it or to give it cold rows, with
// the events that wait behind it.
#pragma once

#include <deque>
#include <map>

#include "core/turns/hand_over.h"

namespace cellsync {

class HeldEvents {
 public:
  // A topic's number in the configuration, and a partition.
  using Source = std::pair<size_t, int32_t>;
  static Source SourceOf(const Event& event) {
    return {event.record.topic, event.record.partition};
  }

  struct Limits {
    size_t bytes = size_t{4} << 20U;
    // Of one turn. Each version of a hot row makes PostgreSQL slower until the commit.
    size_t ops = 2000;
    // PostgreSQL runs about this many events in the time that a turn takes to start and end.
    size_t worth_a_turn = 32;
  };
  explicit HeldEvents(Limits limits) : limits_(limits) {}

  bool Empty() const { return queues_.empty(); }
  bool Holds(const Event& event) const { return !Empty() && queues_.contains(SourceOf(event)); }
  // `cause` is needed for the first of a partition.
  void Hold(Event event, std::string cause = "");
  void NoteDecidedByPlanner() { ++decided_since_turn_; }

  size_t Count() const;
  bool IsFull() const { return bytes_ >= limits_.bytes; }
  // For when no turn can be had: keeps only the first event of the longest queue, so that other
  // partitions can go on.
  void ShedLongest();

  // Whether any is to be tried now.
  bool IsDue(absl::Time now) const;
  // The events for one turn. Nothing else may be called before EndTurn.
  std::vector<Handed> BeginTurn(absl::Time now);

  struct Released {
    std::vector<Event> events;  // For the planner again.
    std::vector<Source> shed;   // Their later events have to be read again.
  };
  Released ReleaseAll();
  // The first `taken` are done with. If `has_stalled`, the next one's partition rests a while.
  Released EndTurn(std::vector<Handed> offered, size_t taken, bool has_stalled, absl::Time now);

 private:
  struct Queue {
    std::deque<Handed> events{};
    size_t bytes = 0;
    bool is_shed = false;
    absl::Duration rest{};
    absl::Time due = absl::InfinitePast();
  };
  size_t SweepLength() const;
  void Pop(Queue& queue);
  void Release(Source source, Queue& queue, Released& released);

  const Limits limits_;
  std::map<Source, Queue> queues_;
  size_t bytes_ = 0;
  Source last_served_;
  size_t decided_since_turn_ = 0;
  size_t hurried_turns_ = 0;  // In a row, each hard on the heels of the one before.
};

}  // namespace cellsync
