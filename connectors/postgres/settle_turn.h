// What a flush does about turns, before its own writes.
#pragma once

#include "connectors/postgres/sql.h"
#include "core/flush/dirty.h"

namespace cellsync {

// Closes any turn. If the flush absorbs it, deletes that from the inbox. If a failover or a restore
// has left PostgreSQL with other turns than the journal, makes it agree, or is Unsafe.
Status SettleTurn(Sql& sql, const Model& model, const Flush& flush);

}  // namespace cellsync
