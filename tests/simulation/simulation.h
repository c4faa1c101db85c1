// One run of the real pipeline on fake servers. The seed picks the settings, the events, the faults
// and the order in which everything completes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cellsync {

struct SimulationResult {
  std::vector<std::string> failures;
  uint64_t trace = 0;
  int terms = 0;
  int partway_sightings = 0;  // Of a Redis server that had some parts of an entry.
  int handed_over = 0;
  int visits = 0;
  int turns_written_again = 0;
  uint64_t loads = 0;
  uint64_t evictions = 0;
  uint64_t model_changes = 0;
  uint64_t reads_of_facts = 0;  // From PostgreSQL.
  bool has_stopped_for_lost_turn = false;
};

SimulationResult Simulate(uint64_t seed);
// One daemon, on an event topic that is cut short and filled again with other events. `terms` is 0
// if it had to stop.
SimulationResult SimulateTruncation(uint64_t seed);

}  // namespace cellsync
