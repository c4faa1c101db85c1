// What PostgreSQL's own record of its turn allows. The connector and the simulator share these.
#pragma once

#include "core/flush/dirty.h"
#include "core/journal/turn.h"

namespace cellsync {

// A surprise unless PostgreSQL is at the start's position, and in no turn or already in this one.
Status CheckMayBegin(const TurnStart& start, const Position& position,
                     const std::optional<Turn>& current);

// A failover can take a close back, and with it some of the commits before it.
Status CheckStillClosed(const Turn& closed, const std::optional<Turn>& current);

// What a flush does about turns, before its own writes and once it has closed any.
enum class Settlement : uint8_t {
  kNothing,
  kAbsorb,      // It takes the entry's changes out of the inbox.
  kWriteAgain,  // PostgreSQL lacks the entry's turn, or some of that turn's commits.
  kDropStray,   // The journal went on without PostgreSQL's turn, which a restore has brought back.
};
Settlement SettlementOf(const Flush& flush, const std::optional<Turn>& current);

}  // namespace cellsync
