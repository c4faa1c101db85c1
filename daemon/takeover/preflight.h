// What `migrate` makes sure of before it takes anything over.
#pragma once

#include <vector>

#include "daemon/context/context.h"

namespace cellsync {

// Unsafe if a server holds a key that `model` could be taken to own, and none of `ours` explains
// it.
Task<Status> RefuseTakenKeys(Stores& stores, const Model& model, const std::vector<Model>& ours);

// Creates those that are missing. Unsafe if the journal's or an event topic's settings would let
// Kafka drop records.
Task<Status> CreateTopics(Context& context);
Status CheckJournalRetention(const std::string& journal,
                             std::map<std::string, std::string> settings);

// Unsafe if the journal has more than claims in it.
Task<Status> RefuseUsedJournal(Stores& stores);

}  // namespace cellsync
