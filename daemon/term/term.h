// One term, from standing by to the first surprise. Nothing that it holds outlives it.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "daemon/moving/mover.h"
#include "daemon/pipeline/evictor.h"
#include "daemon/pipeline/housekeeper.h"

namespace cellsync {

using RoleListener = std::function<void(Role)>;

class Term : public Pinned {
 public:
  // `unflushed` is what the daemon's term before this one gave.
  Term(Runtime& runtime, Connectors& connectors, const Config& config, RoleListener on_role,
       std::optional<uint64_t> unflushed, bool takes_events)
      : scope_(runtime, Scope::Patience::kEndless),
        connectors_(connectors),
        config_(config),
        on_role_(std::move(on_role)),
        takes_events_(takes_events),
        unflushed_(unflushed) {}

  // OK only after Stop.
  Task<Status> Run() { return scope_.Run(Serve()); }
  // Flushes what has been committed, and then ends.
  void Stop();
  void Abort(const Status& reason) { scope_.End(reason); }
  Vitals Observe() const;
  // The claim under which this daemon made entries that PostgreSQL may still lack.
  std::optional<uint64_t> Unflushed() const;

 private:
  struct Pipeline {
    Pipeline(Stores& stores, const Installation& installation, SessionRules session,
             Producer& journal, Membership& membership, std::vector<int64_t> sequences,
             uint64_t id_count, std::unique_ptr<Database> for_chores,
             std::unique_ptr<Database> for_turns, std::unique_ptr<Database> for_cold_rows);

    Signal progress;
    Placement placement;
    EventFeed feed;
    Flusher flusher;
    Committer committer;
    SchemaWatch schema_watch;
    Turns turns;
    ColdReads cold_reads;
    MemoryWatch memory;
    Intake intake;
    std::unique_ptr<Database> second_connection;  // A flush can be held up for long.
    Housekeeper housekeeper;
    Mover mover;
    Evictor evictor;
  };

  void Become(Role role);
  Task<Status> Serve();
  Task<Status> StandBy();
  Task<Status> Recover();
  Task<Status> WatchMembership();
  Task<Status> Drain();
  Task<Status> FinishTurn();

  Scope scope_;
  Connectors& connectors_;
  const Config& config_;
  const RoleListener on_role_;
  const bool takes_events_;
  std::optional<uint64_t> unflushed_;  // From earlier terms.
  std::unique_ptr<Stores> stores_;
  std::unique_ptr<Membership> membership_;
  std::unique_ptr<Producer> journal_;
  Installation installation_;
  std::unique_ptr<Pipeline> pipeline_;
  Role role_ = Role::kConnecting;
  Signal stop_;
};

}  // namespace cellsync
