// What a flush stores besides users' rows.
#pragma once

#include "connectors/postgres/sql.h"
#include "core/flush/dirty.h"

namespace cellsync {

// The position, offsets, moves, remembered ids, rejected events and sequences.
Status WriteProgress(Sql& sql, const Model& model, const Flush& flush);
Status WriteCursors(Sql& sql, const Cursors& cursors);

}  // namespace cellsync
