// Gathers decided events into an entry: merges their changes, and splits it into parts.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/journal/entry.h"
#include "core/plan/ledger.h"
#include "core/plan/ties.h"

namespace cellsync {

class EntryBuilder {
 public:
  EntryBuilder(const Model& model, Facts& facts) : model_(model), facts_(facts) {}

  // Takes what the ledger and the facts have recorded since the last call as one event, which can
  // no longer be rolled back. `key_hash` is as in EventRecord.
  void AddEvent(uint64_t key_hash, Ledger& ledger);
  // These belong to the event that was added last.
  void AddOutcome(Remembered outcome);
  void AddRepeated(Remembered outcome);

  // For all that is in no part, and for `forgotten`, `loaded` and `evicted`, which go in the first
  // ones.
  Entry& Draft() { return entry_; }
  const Entry& Draft() const { return entry_; }
  // Of rows and outcomes.
  size_t Bytes() const { return bytes_; }
  size_t HeaviestGroup() const { return ties_.HeaviestGroup(); }

  Entry Finish(size_t part_weight);

 private:
  void AddChange(Change change, Facts::Note note);
  void Weigh(const Change& change);
  void AddTally(const FactId& id, Facts::Note note);
  void AddPublished(Remembered outcome, std::vector<Remembered>& list);

  const Model& model_;
  Facts& facts_;
  // Until it is finished, each `part` in it is the number of an event.
  Entry entry_;
  Ties ties_;
  uint32_t event_ = 0;
  size_t bytes_ = 0;
};

}  // namespace cellsync
