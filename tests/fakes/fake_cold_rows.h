#pragma once

#include "tests/fakes/fake_data.h"
#include "tests/fakes/world.h"

namespace cellsync {

// Now and then it has no room for the later lookups, or finds one beyond its reach.
ColdAnswer AnswerFromFake(World& world, const Model& model, const FakeData& data,
                          const ColdQuestion& question);

StoredFacts FactsFromFake(const Model& model, const FakeData& data, const std::vector<Read>& reads);

}  // namespace cellsync
