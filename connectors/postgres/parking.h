// Rows that PostgreSQL refused. Each is kept in its latest state until PostgreSQL takes it, so the
// tables and the parked rows together always hold the result of a prefix of the events.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "connectors/postgres/sql.h"
#include "core/flush/schedule.h"

namespace cellsync {

constexpr size_t kMaxParked = 100'000;

struct ParkedRow {
  int64_t id = 0;      // 0 until it is saved.
  PackedRow stored{};  // What the table had when the row was parked.
  PackedRow wanted{};
  std::string message{};
  bool unsaved = false;
};

// By table and row key.
using ParkedRows = std::map<std::pair<size_t, std::string>, ParkedRow>;

StatusOr<ParkedRows> ReadParked(Sql& sql, const Model& model);
StatusOr<int64_t> CountParked(Sql& sql);

// Works inside a transaction that BeginWriting began.
class Parking {
 public:
  Parking(Sql& sql, const Model& model, ParkedRows parked);

  // Runs what PostgreSQL takes of `writes`, and parks the rest.
  Status Write(const std::vector<RowWrite>& writes);
  // Offers parked rows again: those that `chosen` lists, and then those that may have waited for
  // them. Only with `overwrite` does one replace a change that cellsync did not make.
  Status Retry(std::vector<ParkedRows::key_type> chosen, bool overwrite);
  Status Save();

  const ParkedRows& Rows() const { return parked_; }
  // Those that Write has parked or changed.
  std::vector<ParkedRows::key_type> Touched() const;

 private:
  using Parent = std::tuple<size_t, std::optional<size_t>, std::string>;

  Status WriteSome(const Statement& statement, std::span<const RowWrite* const> rows,
                   const RowWrite* end);
  Status Attempt(const std::function<Status()>& writes);
  void Park(std::span<const RowWrite> group, std::string_view message);
  void Pin(size_t table, const ParkedRow& row, int count);
  bool RemovesPinned(const RowWrite& write) const;
  Status Offer(const ParkedRows::key_type& key, bool overwrite);
  StatusOr<bool> RetryTogether(std::span<const ParkedRows::key_type> keys, bool overwrite);

  Sql& sql_;
  const Model& model_;
  ParkedRows parked_;
  // What the stored form of a parked row refers to. Removing it would cascade to rows that ought to
  // stay.
  std::map<Parent, int> pinned_;
  std::vector<Value> released_;
};

}  // namespace cellsync
