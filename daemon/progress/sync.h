#pragma once

#include "daemon/stores/installation.h"

namespace cellsync {

// Where each partition of the event topics ends now.
Task<StatusOr<Cursors>> ReadTopicEnds(Stores& stores);
// The first offset in each that was published at `time` or later, or else its end.
Task<StatusOr<Cursors>> ReadTopicOffsets(Stores& stores, std::optional<absl::Time> time);

// Waits until PostgreSQL has the events below `goal` and is past `turn`, and Redis has all that
// PostgreSQL had then.
Task<Status> AwaitOffsets(Stores& stores, const Cursors& goal, absl::Duration timeout,
                          std::optional<uint64_t> turn = std::nullopt);

// Waits until all that is now in Kafka, or was committed in a turn, is in PostgreSQL and Redis. At
// the timeout the answer is no.
Task<Status> AwaitSync(Stores& stores, absl::Duration timeout);

}  // namespace cellsync
