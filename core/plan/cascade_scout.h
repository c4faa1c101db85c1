// Finds the reads of a deep cascade one level after another. Running the event again for each level
// would take time that grows with the square of the depth.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <vector>

#include "core/plan/facts.h"

namespace cellsync {

class CascadeScout {
 public:
  // `leads` name the referrers that a delete is to cascade to.
  CascadeScout(const Model& model, Facts& facts, std::vector<FactId> leads)
      : model_(model), facts_(facts), leads_(std::move(leads)) {}

  // Goes as far as the facts are known. False once it has nothing left to ask for.
  bool Explore();

 private:
  // False if it lacks a fact.
  bool Follow(const FactId& lead, std::vector<FactId>& further);
  bool HasSeenEnough() const;

  const Model& model_;
  Facts& facts_;
  std::vector<FactId> leads_;
  absl::flat_hash_set<FactId> found_;
  size_t rows_ = 0;
  size_t bytes_ = 0;
};

}  // namespace cellsync
