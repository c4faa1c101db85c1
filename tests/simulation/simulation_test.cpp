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

struct Totals {
  uint64_t terms = 0;
  uint64_t partway_sightings = 0;
  uint64_t handed_over = 0;
  uint64_t visits = 0;
  uint64_t turns_written_again = 0;
  uint64_t stops_for_lost_turns = 0;
  uint64_t loads = 0;
  uint64_t evictions = 0;
  uint64_t model_changes = 0;
  uint64_t reads_of_facts = 0;
};

// Of all runs, up to the first that fails.
Totals RunSeeds(SimulationResult (*simulate)(uint64_t)) {
  const uint64_t first = Setting("CELLSYNC_SEED", 1);
  spdlog::set_level(SeedCount() == 1 ? spdlog::level::info : spdlog::level::off);
  Totals totals;
  for (uint64_t seed = first; seed < first + SeedCount() && !testing::Test::HasFailure(); ++seed) {
    const SimulationResult result = simulate(seed);
    EXPECT_TRUE(result.failures.empty())
        << result.failures[0] << "\nTo repeat it: CELLSYNC_SEED=" << seed
        << " CELLSYNC_SEEDS=1 build/tests/simulation_tests";
    totals.terms += result.terms;
    totals.partway_sightings += result.partway_sightings;
    totals.handed_over += result.handed_over;
    totals.visits += result.visits;
    totals.turns_written_again += result.turns_written_again;
    totals.loads += result.loads;
    totals.evictions += result.evictions;
    totals.model_changes += result.model_changes;
    totals.reads_of_facts += result.reads_of_facts;
    totals.stops_for_lost_turns += result.has_stopped_for_lost_turn ? 1 : 0;
  }
  return totals;
}

TEST(Simulation, KeepsEveryPromiseWhateverFails) {
  const auto [terms, partway, handed_over, visits, written_again, stops, loads, evictions, changes,
              stand_ins] = RunSeeds(Simulate);
  std::cout << SeedCount() << " seeds, " << terms << " terms, " << partway
            << " times partway through an entry, " << handed_over << " events handed over, "
            << visits << " commits of sessions, " << written_again << " turns written again, "
            << stops << " stops for a lost turn, " << loads << " loads, " << evictions
            << " evictions, " << changes << " changes of the model, " << stand_ins
            << " rounds of facts from PostgreSQL\n";
  EXPECT_GE(terms, SeedCount());
  if (SeedCount() >= 100) {
    EXPECT_GE(partway, SeedCount());
    EXPECT_GE(handed_over, SeedCount());
    EXPECT_GE(visits, SeedCount());
    EXPECT_GE(written_again, SeedCount() / 10);
    EXPECT_GE(std::min(loads, evictions), SeedCount());
    EXPECT_GE(changes, SeedCount() / 4);
    EXPECT_GE(stand_ins, SeedCount());
    EXPECT_LE(stops, SeedCount() / 20);
  }
}

TEST(Simulation, SkipsNoEventOfATopicThatIsCutShort) {
  const uint64_t went_on = RunSeeds(SimulateTruncation).terms;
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
