// What the pipeline needs of PostgreSQL.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "connectors/loop/runtime.h"
#include "core/flush/dirty.h"
#include "core/model/schema.pb.h"
#include "core/placement/placement.h"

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
};

// The tables at one position, with parked rows laid over them. After an error it is of no more use.
class Snapshot : public Pinned {
 public:
  virtual const Stored& State() const = 0;
  virtual const std::vector<int64_t>& Sequences() const = 0;
  // When the newest remembered id was decided.
  virtual absl::Time LastDecided() const = 0;
  // A guess, for progress.
  virtual int64_t ExpectedRows() const = 0;
  // One table at a time, in chunks; none once it has been read to its end.
  virtual Task<StatusOr<std::vector<Row>>> NextRows(const Table& table) = 0;
  virtual Task<StatusOr<std::vector<Remembered>>> ReadOutcomes(uint64_t after_seq, size_t most) = 0;
};

// What `cellsync rebalance` has asked for, and is not yet flushed.
struct WantedMoves {
  std::map<size_t, std::string> cells;  // By bucket.
  int64_t rows_per_second = 0;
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

  // One transaction, safe to repeat. A surprise if the position is neither `from` nor `to`.
  virtual Task<Status> Store(const Model& model, const Flush& flush) = 0;
  // Offers some parked rows to PostgreSQL again, and returns how many it took.
  virtual Task<StatusOr<size_t>> RetryParked(const Model& model, uint64_t epoch) = 0;
  // Drops some of those that are older, and returns how many.
  virtual Task<StatusOr<size_t>> DropRejected(absl::Time before) = 0;

  // On a connection of its own. A surprise if the epoch, and so the model, is another.
  virtual Task<StatusOr<std::unique_ptr<Snapshot>>> OpenSnapshot(const Model& model,
                                                                 uint64_t epoch) = 0;
};

}  // namespace cellsync
