// Events on their way to PostgreSQL, and what is made of its answers.
#pragma once

#include "core/journal/turn.h"

namespace cellsync {

struct Handed {
  Event event;
  std::string cause{};
  bool is_repeat = false;
};

// What PostgreSQL made of an event.
struct Answer {
  Effects effects{};
  Fault fault{};
};

struct HandOverRequest {
  TurnStart start{};
  std::vector<Handed> events{};
  std::vector<std::string> topics{};
  Cursors cursors{};                 // Before the events.
  std::vector<int64_t> sequences{};  // As the planner has them.
  int64_t now_ms = 0;
  absl::Duration call_limit{};  // How long an event with a call may take.

  // False for one whose verdict is known already.
  bool MustRun(const Handed& handed) const;
  // `answers` are for the first of those that must run.
  TurnEvents Conclude(std::vector<Answer> answers, std::string stall) const;
  // How many of the first `taken` PostgreSQL decided, by cause.
  std::map<std::string, int64_t> Causes(size_t taken) const;
};

struct HandedOver {
  Turn turn;
  InboxPage first_page;
};

}  // namespace cellsync
