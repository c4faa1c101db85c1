// What a flush stores besides users' rows.
#pragma once

#include "connectors/postgres/sql.h"
#include "core/flush/dirty.h"
#include "core/journal/turn.h"

namespace cellsync {

// The position, offsets, moves, remembered ids, rejected events and sequences.
Status WriteProgress(Sql& sql, const Model& model, const Flush& flush);
// For a turn that no entry will absorb: gives its events their numbers after `seq`, which it moves
// on, and stores their ids and rejections.
Status WriteVerdicts(Sql& sql, const std::vector<Verdict>& verdicts, uint64_t& seq);
Status WriteCursors(Sql& sql, const Cursors& cursors);

}  // namespace cellsync
