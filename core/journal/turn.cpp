#include "core/journal/turn.h"

namespace cellsync {

Status LostTurn(std::string_view cause) {
  return Unsafe(
      "PostgreSQL has lost a turn in a failover or a restore, and {}. Restore a later state of it, "
      "or run "
      "`cellsync reset --from stored` to go on from PostgreSQL as it stands",
      cause);
}

Remembered Verdict::AsRemembered(uint64_t seq) const {
  return {.id = id.value_or(""),
          .seq = seq,
          .decided_ms = decided_ms,
          .outcome = WithDigest(
              fault ? RejectedOutcome(seq, *fault, decider) : AppliedOutcome(seq, effects, decider),
              digest)};
}

Rejected Verdict::AsRejected(uint64_t seq) const {
  const Rejection rejection = fault.value_or(Rejection());
  return {.partition = partition,
          .offset = offset,
          .seq = seq,
          .decided_ms = decided_ms,
          .code = std::string(CodeName(rejection.code)),
          .message = rejection.message,
          .payload = payload};
}

}  // namespace cellsync
