// Reads from PostgreSQL what Redis would have at PostgreSQL's position.
#pragma once

#include "connectors/postgres/sql.h"
#include "core/plan/stand_in.h"

namespace cellsync {

// Each of these is one transaction.
StatusOr<StoredFacts> ReadStoredFacts(Sql& sql, const Model& model, const std::vector<Read>& reads);
StatusOr<WalkedRows> WalkRows(Sql& sql, const Model& model, const RowWalk& walk);

}  // namespace cellsync
