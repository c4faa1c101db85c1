// All that the fake PostgreSQL stores, as of one commit.
#pragma once

#include <set>

#include "connectors/postgres/database.h"

namespace cellsync {

using Tables = std::vector<std::map<std::string, Row>>;

// A session's transaction, given as the event that has the same effect.
struct Visit {
  uint64_t after_seq = 0;
  std::string event;
  bool operator==(const Visit&) const = default;
};

struct FakeData {
  Stored stored;
  Tables tables;
  std::vector<int64_t> sequences;
  std::vector<Remembered> outcomes;
  std::map<uint64_t, Remembered> repeats;
  size_t rejected = 0;
  std::set<std::pair<size_t, std::string>> resident;

  // Of `stored.turn`.
  int turn_server = 0;
  std::vector<Change> inbox;
  std::vector<int64_t> sequences_before_turn;
  std::vector<Visit> turn_visits;
  std::vector<Change> lost_changes;

  std::vector<Visit> absorbed_visits;  // Only for judging.

  bool IsInRedis(const Table& table, std::string_view row_key) const;
  // Of a table with `evict_after`.
  std::vector<std::string> Tombstones(const Table& head) const;
  // The net changes at the places after `after`, up to `through`.
  std::vector<Change> NetInbox(const Model& model, int64_t after, int64_t through) const;
  // The tables with the inbox undone.
  Tables TablesAtPosition(const Model& model) const;
};

// An owner's rows share their place, as the onlooker needs them in one entry.
int64_t PlaceOf(const Change& change);
void Put(Tables& tables, const Change& change, const PackedRow& row);

}  // namespace cellsync
