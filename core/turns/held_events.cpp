#include "core/turns/held_events.h"

#include "core/turns/hazards.h"

namespace cellsync {
namespace {

constexpr absl::Duration kFirstRest = absl::Milliseconds(50);
constexpr absl::Duration kLongestRest = absl::Seconds(2);
constexpr size_t kHurriedTurnsBeforeSweeping = 4;
constexpr const char* kBetweenOthers = "(between events that were handed over)";

// Gives it its cause, if one can be told without any row.
bool HasCause(Handed& handed) {
  if (!handed.cause.empty()) return true;
  if (Fault sure = TestEvent(handed.event)) handed.cause = std::move(sure->message);
  return !handed.cause.empty();
}

}  // namespace

void HeldEvents::Hold(Event event, std::string cause) {
  Queue& queue = queues_[SourceOf(event)];
  if (queue.is_shed) return;
  queue.bytes += event.bytes;
  bytes_ += event.bytes;
  queue.events.push_back({.event = std::move(event), .cause = std::move(cause)});
}

size_t HeldEvents::Count() const {
  size_t count = 0;
  for (const auto& [source, queue] : queues_) count += queue.events.size();
  return count;
}

void HeldEvents::ShedLongest() {
  const auto later_bytes = [](const auto& item) {
    return item.second.bytes - item.second.events.front().event.bytes;
  };
  const auto longest = std::ranges::max_element(queues_, {}, later_bytes);
  const size_t shed = later_bytes(*longest);
  if (shed == 0) return;
  Queue& queue = longest->second;
  queue.events.resize(1);
  queue.bytes -= shed;
  bytes_ -= shed;
  queue.is_shed = true;
}

bool HeldEvents::IsDue(absl::Time now) const {
  return std::ranges::any_of(queues_, [&](const auto& item) { return item.second.due <= now; });
}

// Where turns follow each other closely under a backlog, PostgreSQL does better to run the events
// between them too. It gets twice as many each time, until the planner has a good run again.
size_t HeldEvents::SweepLength() const {
  if (hurried_turns_ < kHurriedTurnsBeforeSweeping || Count() < 2 * limits_.worth_a_turn) return 0;
  return limits_.worth_a_turn << std::min<size_t>(hurried_turns_ - kHurriedTurnsBeforeSweeping, 10);
}

void HeldEvents::Pop(Queue& queue) {
  queue.bytes -= queue.events.front().event.bytes;
  bytes_ -= queue.events.front().event.bytes;
  queue.events.pop_front();
}

std::vector<Handed> HeldEvents::BeginTurn(absl::Time now) {
  hurried_turns_ =
      std::exchange(decided_since_turn_, 0) < limits_.worth_a_turn ? hurried_turns_ + 1 : 0;
  size_t to_sweep = SweepLength();
  std::vector<Handed> offered;
  size_t ops = 0;
  auto next = queues_.upper_bound(last_served_);
  for (size_t left = queues_.size(); left > 0 && ops < limits_.ops; --left, ++next) {
    if (next == queues_.end()) next = queues_.begin();
    Queue& queue = next->second;
    if (queue.due > now) continue;
    last_served_ = next->first;
    while (!queue.events.empty() && ops < limits_.ops) {
      Handed& first = queue.events.front();
      const bool needs_no_rows = first.event.ops.empty();
      if (!needs_no_rows && !HasCause(first)) {
        if (to_sweep == 0) break;
        --to_sweep;
        first.cause = kBetweenOthers;
      }
      ops += std::max<size_t>(first.event.ops.size(), 1);
      offered.push_back(std::move(first));
      Pop(queue);
    }
  }
  return offered;
}

HeldEvents::Released HeldEvents::EndTurn(std::vector<Handed> offered, size_t taken,
                                         bool has_stalled, absl::Time now) {
  for (const Handed& done : std::span(offered).first(taken))
    queues_.at(SourceOf(done.event)).rest = {};
  if (has_stalled) {
    Queue& queue = queues_.at(SourceOf(offered.at(taken).event));
    queue.rest = std::clamp(2 * queue.rest, kFirstRest, kLongestRest);
    queue.due = now + queue.rest;
  }
  for (; offered.size() > taken; offered.pop_back()) {
    Handed& left = offered.back();
    if (left.cause == kBetweenOthers) left.cause.clear();
    Queue& queue = queues_.at(SourceOf(left.event));
    queue.bytes += left.event.bytes;
    bytes_ += left.event.bytes;
    queue.events.push_front(std::move(left));
  }
  if (bytes_ == 0) hurried_turns_ = 0;

  Released released;
  for (auto next = queues_.begin(); next != queues_.end();) {
    Queue& queue = next->second;
    if (!queue.events.empty() && HasCause(queue.events.front())) {
      ++next;
      continue;
    }
    Release(next->first, queue, released);
    next = queues_.erase(next);
  }
  return released;
}

HeldEvents::Released HeldEvents::ReleaseAll() {
  Released released;
  for (auto& [source, queue] : std::exchange(queues_, {})) Release(source, queue, released);
  return released;
}

void HeldEvents::Release(Source source, Queue& queue, Released& released) {
  if (queue.is_shed) released.shed.push_back(source);
  for (; !queue.events.empty(); Pop(queue))
    released.events.push_back(std::move(queue.events.front().event));
}

}  // namespace cellsync
