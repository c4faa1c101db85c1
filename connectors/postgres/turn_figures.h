// What PostgreSQL can say of turns, for `status` and `explain`.
#pragma once

#include "connectors/postgres/sql.h"
#include "core/journal/turn.h"

namespace cellsync {

// The counts are since the last `migrate` that changed something.
struct TurnFigures {
  struct Cause {
    std::string name;
    int64_t events = 0;
  };
  struct Session {
    Visitor visitor;
    std::string role;
    std::string application;
  };

  int64_t counted_from = 0;  // A `seq`.
  int64_t handed_over = 0;
  std::vector<Cause> causes{};  // The most frequent first.
  int64_t turns = 0;
  absl::Duration took{};
  std::vector<Session> sessions{};
};

// All zero before the first `migrate`.
StatusOr<TurnFigures> ReadTurnFigures(Sql& sql);

}  // namespace cellsync
