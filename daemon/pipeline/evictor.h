// Decides which rows are in Redis, beyond those that events need. It evicts the idle ones, and
// others early when memory is short, and loads those that readers ask for.
#pragma once

#include "daemon/pipeline/intake.h"
#include "daemon/stores/last_use.h"

namespace cellsync {

class Evictor : public Pinned {
 public:
  Evictor(Stores& stores, const Model& model, const Placement& placement, Database& database,
          Intake& intake, Committer& committer, Flusher& flusher, MemoryWatch& memory,
          Signal& progress)
      : stores_(stores),
        model_(model),
        keys_(model),
        placement_(placement),
        database_(database),
        intake_(intake),
        committer_(committer),
        flusher_(flusher),
        memory_(memory),
        progress_(progress) {}

  void Start();
  void Observe(Vitals& vitals) const { vitals.resident_rows = resident_rows_; }

 private:
  struct Candidate {
    FactId head;
    int64_t idle_seconds = 0;
  };
  using Candidates = std::vector<Candidate>;

  Task<StatusOr<Replies>> Ask(size_t server, const Commands& commands);
  // Those that are not out.
  std::vector<size_t> HomesOf(const Table& head) const;
  Task<Status> Sweep(const Table& head);
  Task<Status> SweepServer(const Table& head, size_t server, int64_t least_idle);
  Task<Status> TendTombstones(const Table& head);
  Task<Status> Relieve();
  Task<StatusOr<size_t>> EvictIdlest(size_t server);
  bool TakesMemoryOn(const Table& head, size_t server) const;
  Task<Status> ServeWishes();

  Task<StatusOr<Candidates>> WithIdleTimes(const Table& head, size_t server, Replies keys);
  Task<StatusOr<IdleTimes>> IdleTimesOn(size_t server, const std::vector<std::string>& names);
  Task<Status> Touch(size_t server, const std::vector<std::string>& names);
  // Drops those that have an owned row which is less idle than this.
  Task<Status> DropUsed(std::vector<Family>& families, int64_t least_idle);
  // Returns how many it has evicted.
  Task<StatusOr<size_t>> Evict(const Candidates& candidates, int64_t least_idle);

  Stores& stores_;
  const Model& model_;
  const Keys keys_;
  const Placement& placement_;
  Database& database_;
  Intake& intake_;
  Committer& committer_;
  Flusher& flusher_;
  MemoryWatch& memory_;
  Signal& progress_;
  std::map<std::string, int64_t> resident_rows_;
};

}  // namespace cellsync
