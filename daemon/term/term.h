// One term, from standing by to the first surprise. Nothing that it holds outlives it.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "daemon/moving/mover.h"
#include "daemon/pipeline/builder.h"
#include "daemon/pipeline/evictor.h"
#include "daemon/pipeline/housekeeper.h"
#include "daemon/stores/tenure.h"

namespace cellsync {

using RoleListener = std::function<void(Role)>;

// What a daemon keeps from one term to the next.
struct Continuity {
  Continuity(Runtime& runtime, Connectors& connectors, const Config& first_config)
      : config(first_config),
        tenure(runtime, connectors, config.silence, connectors.DaemonName()) {}

  Config config;
  std::function<StatusOr<Config>()> reread{};
  RoleListener on_role{};
  bool takes_events = true;
  Tenure tenure;
  std::unique_ptr<Membership> membership{};
  // The claim under which it made entries that PostgreSQL may still lack.
  std::optional<uint64_t> unflushed{};
  // Where the journal stood once it had finished a stage of building.
  std::optional<Position> stage_done_at{};
};

class Term : public Pinned {
 public:
  Term(Runtime& runtime, Connectors& connectors, Continuity& continuity)
      : scope_(runtime, Scope::Patience::kEndless),
        connectors_(connectors),
        continuity_(continuity),
        standby_config_(continuity.config),
        unflushed_(continuity.unflushed) {}

  // OK only after Stop.
  Task<Status> Run() { return scope_.Run(Serve()); }
  // Flushes what has been committed, and then ends.
  void Stop();
  void Abort(const Status& reason) { scope_.End(reason); }
  Vitals Observe() const;
  bool HasBeenActive() const { return role_ >= Role::kActive; }
  // The claim under which this daemon made entries that PostgreSQL may still lack.
  std::optional<uint64_t> Unflushed() const;

 private:
  struct Pipeline {
    // A flush can be held up for long, so others have connections of their own.
    struct Databases {
      std::unique_ptr<Database> for_chores;
      std::unique_ptr<Database> for_turns;
      std::unique_ptr<Database> for_cold_rows;
      std::unique_ptr<Database> for_facts;
    };
    Pipeline(Stores& stores, const Installation& installation, SessionRules session,
             Producer& journal, Membership& membership, std::vector<int64_t> sequences,
             const IdState& ids, Databases databases);

    Signal progress;
    Placement placement;
    EventFeed feed;
    Flusher flusher;
    Committer committer;
    SchemaWatch schema_watch;
    Turns turns;
    ColdReads cold_reads;
    MemoryWatch memory;
    FactSources sources;
    Intake intake;
    std::unique_ptr<Database> second_connection;
    Absences absences;
    Builder builder;
    Housekeeper housekeeper;
    Mover mover;
    Evictor evictor;
  };

  void Become(Role role);
  Task<Status> Serve();
  Task<Status> StandBy();
  Task<Status> Recover();
  void ChooseConfig(const schema::Schema& stored);
  Task<Status> RecoverStores();
  Task<Status> OpenPipeline();
  Task<Status> Activate();
  Task<Status> Explained(Task<Status> task);
  Task<Status> Build();
  Task<Status> FlushAll();
  Task<Status> Drain();
  Task<Status> FinishTurn();

  Scope scope_;
  Connectors& connectors_;
  Continuity& continuity_;
  const Config standby_config_;
  Config config_;                           // As it fits the stored settings.
  std::optional<uint64_t> unflushed_;       // From earlier terms.
  std::unique_ptr<Stores> standby_stores_;  // Its database has the lease.
  std::unique_ptr<Stores> stores_;
  std::unique_ptr<Producer> journal_;
  Installation installation_;
  std::unique_ptr<Pipeline> pipeline_;
  Role role_ = Role::kConnecting;
  bool is_stopping_ = false;
  bool has_built_ = false;
  Signal ending_;
};

}  // namespace cellsync
