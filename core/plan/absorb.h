// Brings the planner's facts up to date with what a turn has changed.
#pragma once

#include "core/journal/turn.h"
#include "core/plan/ledger.h"

namespace cellsync {

// Records the page's rows and sequences, and gives what their entry says of them. The result means
// nothing if a fact was missed.
Absorbed AbsorbPage(const Model& model, const Turn& turn, const InboxPage& page, Facts& facts,
                    Ledger& ledger);

}  // namespace cellsync
