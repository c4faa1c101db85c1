// The sequences of users' tables, which are the only record of the ids given out.
#pragma once

#include <vector>

#include "connectors/postgres/sql.h"
#include "core/model/model.h"

namespace cellsync {

// For each of the model's sequences: the last value that it gave out, or that a row has in a key or
// unique column, up to that column's ceiling.
StatusOr<std::vector<int64_t>> ReadLastValues(Sql& sql, const Model& model);
// The same for those that differ from `known`, or for all if that is empty. It costs little for
// those that have not moved. Without `sees_restarts`, one that has never been used is not read.
StatusOr<std::map<size_t, int64_t>> ReadMovedSequences(Sql& sql, const Model& model,
                                                       const std::vector<int64_t>& known,
                                                       bool sees_restarts);

// It never goes back.
Status AdvanceSequence(Sql& sql, const Sequence& sequence, int64_t last);

}  // namespace cellsync
