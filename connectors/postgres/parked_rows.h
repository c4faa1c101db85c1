// The table of rows that PostgreSQL refused. Each is kept in its latest state until PostgreSQL
// takes it, so the tables and the parked rows together always hold the result of a prefix of the
// events. There can be any number of them, so nothing reads them all at once.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "connectors/postgres/sql.h"
#include "core/flush/dependencies.h"

namespace cellsync {

struct ParkedRow {
  int64_t id = 0;      // 0 until it is saved.
  PackedRow stored{};  // What the table had when the row was parked.
  PackedRow wanted{};
  std::string message{};
  bool unsaved = false;
};

using ParkedKey = std::pair<size_t, std::string>;  // The table and the row key.
using ParkedRows = std::map<ParkedKey, ParkedRow>;

// What is empty here matches all.
struct ParkedFilter {
  std::string table{};
  std::string key{};
};

StatusOr<int64_t> CountParked(Sql& sql);
StatusOr<int64_t> CountParkedMatching(Sql& sql, const ParkedFilter& filter);

Status DeleteParked(Sql& sql, const ParkedFilter& filter);

// Some of those past `after_id`, which it moves on. None at the end.
StatusOr<ParkedRows> ReadParkedPage(Sql& sql, const Model& model, const ParkedFilter& filter,
                                    int64_t& after_id);
StatusOr<ParkedRows> ReadLongestWaiting(Sql& sql, const Model& model);

// The rest work inside a transaction that BeginWriting began.

StatusOr<ParkedRows> ReadParkedAmong(Sql& sql, const Model& model,
                                     const std::vector<RowWrite>& writes);
// Those whose stored form refers to one of `parents`, and perhaps a few others.
StatusOr<ParkedRows> ReadParkedReferrers(Sql& sql, const Model& model,
                                         const std::vector<Resource>& parents);
// What a row refers to.
std::vector<Resource> ParentsOf(const Model& model, size_t table, const PackedRow& row);
// For a new model, which may have other foreign keys.
Status ForgetParents(Sql& sql);

// Writes the rows that are unsaved, and deletes those with the `released` ids.
Status SaveParked(Sql& sql, const Model& model, const ParkedRows& rows,
                  const std::vector<int64_t>& released);

// A row as the table holds it, or no row for NULL.
StatusOr<PackedRow> ParkedState(const Table& table, const Value& json);

Status DeleteAllParked(Sql& sql);

}  // namespace cellsync
