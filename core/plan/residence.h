// Changes the facts as rows come into Redis and leave it. A function that misses a fact has changed
// nothing, and is called again once that has been read.
#pragma once

#include "core/plan/cold.h"
#include "core/plan/facts.h"

namespace cellsync {

// Returns the families that were cold, and are taken from the answer. No turn or eviction may lie
// between the question and this.
std::vector<Family> LoadFamilies(const Model& model, ColdAnswer& answer, Facts& facts);

// PostgreSQL must have the last change of each. It misses no fact.
void EvictFamilies(const Model& model, const std::vector<Family>& families, Facts& facts);

// For a row that Redis does not hold: the planner has to ask for it, and for all that it has taken
// or refers to.
void ChillRow(const Model& model, const Change& row, Facts& facts);

// Gives the rows of a moving bucket, which come by table and key, their values. It drops those that
// do not exist. Of a cold row it needs `cold` to tell; false if that does not.
bool GatherRows(const Model& model, const ColdAnswer& cold, Facts& facts, Entry& entry);

}  // namespace cellsync
