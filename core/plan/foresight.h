// The reads that can be told from events alone. Asking for those first saves running events twice.
#pragma once

#include <deque>

#include "core/events/event.h"
#include "core/plan/facts.h"
#include "core/routines/routine.h"

namespace cellsync {

// For the events from `first` on. It leaves hints in them.
void AskAhead(const Model& model, const routine::Library& library, std::deque<Event>& events,
              size_t first, Facts& facts);

// Keeps the facts of the next events on their way to the processor's cache. For each event in turn.
void WarmAhead(const std::deque<Event>& events, Facts& facts);

}  // namespace cellsync
