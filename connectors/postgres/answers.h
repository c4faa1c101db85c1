#pragma once

#include "core/turns/hand_over.h"
#include "core/values/json.h"

namespace cellsync {

// From what the block of a hand-over gives for one event: an array of its ops' `key`, or an object
// that describes its error. `limit` is the time that it had.
Answer ReadAnswer(const Event& event, const Json& answer, absl::Duration limit);

}  // namespace cellsync
