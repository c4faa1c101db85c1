// cellsync's own tables.
#pragma once

#include <optional>
#include <vector>

#include "connectors/postgres/database.h"
#include "connectors/postgres/sql.h"

namespace cellsync {

Status CreateOwnTables(Sql& sql);

// Nullopt before the first `migrate`. The caller's transaction makes it one reading.
StatusOr<std::optional<Stored>> FindStored(Sql& sql);
StatusOr<Stored> RequireStored(Sql& sql);
// Replaces all of it.
Status WriteStored(Sql& sql, const Stored& stored);

StatusOr<Position> ReadStoredPosition(Sql& sql);
// Begins a transaction that may write users' tables, and that no other such runs beside. It is in
// the time zone of an ordinary session, for their triggers, CHECKs and defaults. It upgrades
// cellsync's tables if they have an older format.
StatusOr<Position> BeginWriting(Sql& sql);

StatusOr<WantedMoves> ReadMoves(Sql& sql);
// Replaces those that were wanted before.
Status WriteMoves(Sql& sql, const WantedMoves& moves);

StatusOr<std::vector<Remembered>> ReadRemembered(Sql& sql, uint64_t after_seq, size_t most,
                                                 bool has_old_format = false);
StatusOr<std::vector<Remembered>> ReadRepeats(Sql& sql);

// Does nothing unless PostgreSQL is at `position`.
Status ForgetFormerSchemas(Sql& sql, const Position& position);

}  // namespace cellsync
