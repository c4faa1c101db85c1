// Writes what PostgreSQL takes, parks what it refuses, and offers parked rows again.
#pragma once

#include <functional>
#include <set>
#include <span>

#include "connectors/postgres/parked_rows.h"
#include "core/flush/schedule.h"

namespace cellsync {

// Whether a statement's error could be the fault of one of its rows. With `keeps_failing`, so could
// one that ought to have passed by now, since a trigger can raise any SQLSTATE.
bool MayBeOfRow(const Sql& sql, const Status& status, bool keeps_failing);

// Works inside a transaction that BeginWriting began, and holds only the parked rows concerned.
class Parking {
 public:
  Parking(Sql& sql, const Model& model, bool keeps_failing = false)
      : sql_(sql), model_(model), keeps_failing_(keeps_failing) {}

  // Reads the parked rows that `writes` change, or may have to wait for. False if there is none.
  StatusOr<bool> LoadFor(const std::vector<RowWrite>& writes);
  // Runs what PostgreSQL takes of those writes, and parks the rest.
  Status Write(const std::vector<Statement>& statements, const std::vector<RowWrite>& writes);
  // Offers the rows that Write has parked or changed.
  Status RetryWritten();
  // Offers these, and then some that may have waited for them. Only with `overwrite` does one
  // replace a change that cellsync did not make.
  Status Retry(ParkedRows chosen, bool overwrite);
  Status Save() { return SaveParked(sql_, model_, parked_, released_); }

  size_t NewlyParked() const;
  size_t Released() const { return released_.size(); }

 private:
  using Group = std::span<const RowWrite>;

  Status Hold(ParkedRows rows);
  Status HoldReferrers(std::vector<Resource> parents);
  void NoteParents(const ParkedKey& key, const ParkedRow& row);
  std::vector<Resource> RemovedBy(const RowWrite& write) const;
  bool WouldCascadeToParked(const RowWrite& write) const;
  bool MustWait(Group group) const;

  Status Attempt(const std::function<Status()>& writes);
  Status AttemptStatement(const Statement& statement, std::span<const RowWrite* const> rows);
  Status Park(Group group, std::string_view message);

  Status RetryKeys(std::vector<ParkedKey> chosen, bool overwrite);
  StatusOr<bool> RetryTogether(std::span<const ParkedKey> keys, bool overwrite);
  Status Offer(const ParkedKey& key, bool overwrite);

  Sql& sql_;
  const Model& model_;
  const bool keeps_failing_;
  ParkedRows parked_;
  // The rows whose stored form refers to each parent. Some may have been released since.
  std::map<Resource, std::set<ParkedKey>> referrers_;
  std::set<Resource> searched_;  // The parents whose referrers have been read.
  std::vector<int64_t> released_;
  std::set<int64_t> seen_ids_;
};

}  // namespace cellsync
