// What the pipeline needs of PostgreSQL.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "connectors/loop/runtime.h"
#include "core/flush/dirty.h"
#include "core/model/schema.pb.h"
#include "core/placement/placement.h"
#include "core/plan/cold.h"
#include "core/plan/stand_in.h"
#include "core/turns/hand_over.h"

namespace cellsync {

// What cellsync's own tables say.
struct Stored {
  bool has_old_format = false;  // The next write upgrades them.
  Position position;
  uint64_t seq = 0;
  Cursors cursors;
  Buckets buckets;
  schema::Schema schema;
  // Earlier schemas, whose keys may still be in Redis.
  std::vector<schema::Schema> former;
  std::optional<Turn> turn;

  // With the events that the turn has run.
  Cursors CursorsPastTurn() const {
    Cursors all = turn ? turn->events.cursors : Cursors();
    all.insert(cursors.begin(), cursors.end());
    return all;
  }
};

// The tables at one position: with the inbox undone, and parked rows laid over them. After an error
// it is of no more use.
class Snapshot : public Pinned {
 public:
  virtual const Stored& State() const = 0;
  virtual const std::vector<int64_t>& Sequences() const = 0;
  // When the newest remembered id was decided.
  virtual absl::Time LastDecided() const = 0;
  // A guess, for progress.
  virtual int64_t ExpectedRows() const = 0;
  // One table at a time, in chunks; none once it has been read to its end.
  virtual Task<StatusOr<std::vector<Row>>> NextRows(const Table& table, bool only_resident) = 0;
  // The resident families that lack their head, once the heads' resident rows have been read.
  virtual std::vector<std::string> TakeTombstones() = 0;
  virtual Task<StatusOr<int64_t>> CountRows(const Table& table) = 0;
  virtual Task<StatusOr<std::vector<Remembered>>> ReadOutcomes(uint64_t after_seq, size_t most) = 0;
};

// What `cellsync rebalance` has asked for, and is not yet flushed.
struct WantedMoves {
  std::map<size_t, std::string> cells;  // By bucket.
  int64_t rows_per_second = 0;
};

// Says who is active, so that daemons do not compete. Safety does not rest on it.
struct Lease {
  uint64_t holder = 0;  // 0: nobody.
  int64_t beats = 0;
  std::string daemon{};  // Its name. Empty for a command.

  bool operator==(const Lease&) const = default;
};

// What a change of the model has to allow for, once the journal is flushed.
struct Leftovers {
  struct Written {
    bool adds_or_removes = false;
    std::set<std::string> columns{};
  };

  // All by table.
  std::map<std::string, Written> in_turn{};
  std::set<std::string> parked{};
  std::set<uint32_t> strayed{};        // By oid. Rows have changed past the inbox.
  std::set<std::string> need_owner{};  // This role cannot adapt their capture functions.
};

struct ModelChange {
  Position from{};
  Stored next{};
  bool is_of_tables = false;  // Otherwise only the stage changes.
  bool sets_guards = false;
  std::vector<std::string> kept_resident{};
  // What the turn wrote to other tables is not absorbed, since they are read anew.
  std::vector<std::string> kept_in_inbox{};
};

// One connection; calls on it run one after another.
class Database : public Pinned {
 public:
  // Unsafe before the first `migrate`.
  virtual Task<StatusOr<Stored>> ReadStored() = 0;
  virtual Task<StatusOr<Position>> ReadPosition() = 0;
  // `wanted` with what the catalog says of its tables, and with the time zone of a new session,
  // which this connection has from then on.
  virtual Task<StatusOr<schema::Schema>> Describe(const schema::Schema& wanted) = 0;
  // While this stays the same, so does Describe's answer. It is far cheaper.
  virtual Task<StatusOr<std::string>> ReadCatalogStamp(const schema::Schema& wanted) = 0;
  // The last value that each of the model's sequences gave out, or that a row has. A surprise
  // unless the database is still `at` that position.
  virtual Task<StatusOr<std::vector<int64_t>>> ReadSequences(const Model& model,
                                                             const Position& at) = 0;
  // The oldest remembered ids after `after_seq`. Fewer than `most` does not mean that they are all.
  virtual Task<StatusOr<std::vector<Remembered>>> ReadOutcomes(uint64_t after_seq, size_t most) = 0;

  // Some of the outcomes that entries have said are owed, and none has answered yet.
  virtual Task<StatusOr<std::vector<Remembered>>> ReadOwed() = 0;
  virtual Task<StatusOr<WantedMoves>> ReadWantedMoves() = 0;

  virtual Task<StatusOr<ColdAnswer>> ReadCold(const Model& model, const ColdQuestion& question) = 0;

  // Each from one snapshot, with the parked rows laid over the tables.
  virtual Task<StatusOr<StoredFacts>> ReadFacts(const Model& model,
                                                const std::vector<Read>& reads) = 0;
  virtual Task<StatusOr<WalkedRows>> Walk(const Model& model, const RowWalk& walk) = 0;

  virtual Task<StatusOr<Lease>> ReadLease() = 0;
  // False if the lease is no longer as it was `seen`.
  virtual Task<StatusOr<bool>> TakeLease(const Lease& seen, const Lease& own) = 0;
  // Adds a beat, or gives the lease up, unless another has it. Returns it as it then is.
  virtual Task<StatusOr<Lease>> RenewLease(uint64_t holder, bool gives_up) = 0;

  // Aims a stored model at its tables as they are now, so that its entries can still be flushed.
  virtual Task<Status> Retarget(Model& model) = 0;
  virtual Task<StatusOr<Leftovers>> ReadLeftovers(const schema::Schema& next) = 0;
  // One transaction, safe to repeat. A surprise unless PostgreSQL is where the change starts.
  virtual Task<Status> ChangeModel(const ModelChange& change) = 0;

  // One transaction, safe to repeat. A surprise if the position is neither `from` nor `to`. It
  // closes any turn, and writes an absorbed one again if PostgreSQL has lost it.
  virtual Task<Status> Store(const Model& model, const Flush& flush) = 0;

  // Each of these is one transaction, and safe to repeat. A turn starts only at the given position,
  // and only if there is no other; it goes on only on the server that it started on. Anything else
  // is a surprise.

  // Runs events, as a whole turn. It takes fewer than all if they are slow, or one meets a lock.
  // Postponed if it failed before its commit.
  virtual Task<StatusOr<HandedOver>> HandOver(const Model& model,
                                              const HandOverRequest& request) = 0;
  // Admits sessions, each for `limit` unless it asks for more.
  virtual Task<Status> OpenTurn(const Model& model, const TurnStart& start,
                                absl::Duration limit) = 0;
  virtual Task<Status> StopAdmitting(uint64_t turn) = 0;
  // No session can commit a write afterwards.
  virtual Task<StatusOr<Turn>> CloseTurn(uint64_t turn) = 0;
  // What follows `absorbed_through`. `sequences` are the planner's, or none to have them all read.
  virtual Task<StatusOr<InboxPage>> ReadInbox(const Model& model, const Turn& turn,
                                              const std::vector<int64_t>& sequences) = 0;
  // It also ends the sessions that are well past their limits, where it may.
  virtual Task<StatusOr<std::vector<Visitor>>> ReadVisitors() = 0;
  // Offers some parked rows to PostgreSQL again, and returns how many it took.
  virtual Task<StatusOr<size_t>> RetryParked(const Model& model, uint64_t epoch) = 0;
  // Drops some of those that are older, and returns how many.
  virtual Task<StatusOr<size_t>> DropRejected(absl::Time before) = 0;

  // On a connection of its own. A surprise if the epoch, and so the model, is another.
  virtual Task<StatusOr<std::unique_ptr<Snapshot>>> OpenSnapshot(const Model& model,
                                                                 uint64_t epoch) = 0;
};

}  // namespace cellsync
