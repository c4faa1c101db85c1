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

TEST(Simulation, KeepsEveryPromiseWhateverFails) {
  const uint64_t first = Setting("CELLSYNC_SEED", 1);
  const uint64_t count = Setting("CELLSYNC_SEEDS", 500);
  spdlog::set_level(count == 1 ? spdlog::level::info : spdlog::level::off);
  uint64_t terms = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const SimulationResult result = Simulate(seed);
    ASSERT_TRUE(result.failures.empty())
        << result.failures[0] << "\nTo repeat it: CELLSYNC_SEED=" << seed
        << " CELLSYNC_SEEDS=1 build/tests/simulation_tests";
    terms += result.terms;
  }
  std::cout << count << " seeds, " << terms << " terms\n";
  EXPECT_GE(terms, count);
}

TEST(Simulation, OneSeedGivesOneTrace) {
  spdlog::set_level(spdlog::level::off);
  for (uint64_t seed = 1; seed <= 20; ++seed) EXPECT_EQ(Simulate(seed).trace, Simulate(seed).trace);
  EXPECT_NE(Simulate(1).trace, Simulate(2).trace);
}

}  // namespace
}  // namespace cellsync
