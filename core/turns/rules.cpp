#include "core/turns/rules.h"

namespace cellsync {
namespace {

bool IsClosedWith(const std::optional<Turn>& current, uint64_t id, int64_t digest) {
  return current && current->phase == Turn::Phase::kClosed && current->id == id &&
         current->digest == digest;
}

}  // namespace

Status CheckMayBegin(const TurnStart& start, const Position& position,
                     const std::optional<Turn>& current) {
  if (position != start.at)
    return Surprise("PostgreSQL is at journal offset {}, not {}", position.offset, start.at.offset);
  return current && current->id != start.id ? Surprise("PostgreSQL is in another turn")
                                            : OkStatus();
}

Status CheckStillClosed(const Turn& closed, const std::optional<Turn>& current) {
  if (IsClosedWith(current, closed.id, closed.digest)) return OkStatus();
  return Surprise("PostgreSQL no longer has the turn that was closed");
}

Settlement SettlementOf(const Flush& flush, const std::optional<Turn>& current) {
  if (flush.absorbed && flush.absorbed->absorbed) {
    const Absorbed& absorbed = *flush.absorbed->absorbed;
    return IsClosedWith(current, absorbed.turn, absorbed.digest) ? Settlement::kAbsorb
                                                                 : Settlement::kWriteAgain;
  }
  const bool has_entries = flush.seq.has_value();
  return current && has_entries ? Settlement::kDropStray : Settlement::kNothing;
}

}  // namespace cellsync
