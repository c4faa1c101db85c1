// The table that says which families are in Redis, as of PostgreSQL's position.
#pragma once

#include "connectors/postgres/sql.h"
#include "core/flush/dirty.h"

namespace cellsync {

Status WriteResidents(Sql& sql, const Model& model, const Flush& flush);
// For a new model. The tables that are not `kept` start cold, but for their parked rows.
Status RestartResidents(Sql& sql, const Model& model, const std::vector<std::string>& kept);

// Some of the keys past `after`, which starts empty and is moved on. None at the end.
StatusOr<std::vector<std::string>> ReadResidents(Sql& sql, const Table& head, std::string& after);
StatusOr<TextSet> ReadResidentsAmong(Sql& sql, const Table& head, const std::vector<Value>& keys);

// Those of the families that have a parked row.
StatusOr<TextSet> ReadParkedFamilies(Sql& sql, const Model& model, const Table& head,
                                     const std::vector<Value>& keys);

}  // namespace cellsync
