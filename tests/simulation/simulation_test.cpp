#include "tests/simulation/simulation.h"

#include <gmock/gmock.h>
#include <spdlog/spdlog.h>

#include <cstdlib>

#include "core/base/text.h"

namespace cellsync {
namespace {

uint64_t Setting(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : ToNumber<uint64_t>(text).value();
}

uint64_t SeedCount() { return Setting("CELLSYNC_SEEDS", 500); }

// Returns the terms of all runs, up to the first that fails.
uint64_t RunSeeds(SimulationResult (*simulate)(uint64_t)) {
  const uint64_t first = Setting("CELLSYNC_SEED", 1);
  spdlog::set_level(SeedCount() == 1 ? spdlog::level::info : spdlog::level::off);
  uint64_t terms = 0;
  for (uint64_t seed = first; seed < first + SeedCount() && !testing::Test::HasFailure(); ++seed) {
    const SimulationResult result = simulate(seed);
    EXPECT_TRUE(result.failures.empty())
        << result.failures[0] << "\nTo repeat it: CELLSYNC_SEED=" << seed
        << " CELLSYNC_SEEDS=1 build/tests/simulation_tests";
    terms += result.terms;
  }
  return terms;
}

TEST(Simulation, KeepsEveryPromiseWhateverFails) {
  const uint64_t terms = RunSeeds(Simulate);
  std::cout << SeedCount() << " seeds, " << terms << " terms\n";
  EXPECT_GE(terms, SeedCount());
}

TEST(Simulation, SkipsNoEventOfATopicThatIsCutShort) {
  const uint64_t went_on = RunSeeds(SimulateTruncation);
  // Both endings must be tried.
  if (SeedCount() >= 100) {
    EXPECT_THAT(went_on, testing::AllOf(testing::Gt(0U), testing::Lt(SeedCount())));
  }
}

TEST(Simulation, OneSeedGivesOneTrace) {
  spdlog::set_level(spdlog::level::off);
  for (uint64_t seed = 1; seed <= 20; ++seed) EXPECT_EQ(Simulate(seed).trace, Simulate(seed).trace);
  EXPECT_NE(Simulate(1).trace, Simulate(2).trace);
}

}  // namespace
}  // namespace cellsync
