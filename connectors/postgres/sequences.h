// The sequences of users' tables, which are the only record of the ids given out.
#pragma once

#include <vector>

#include "connectors/postgres/sql.h"
#include "core/model/model.h"

namespace cellsync {

// For each of the model's sequences: the last value that it gave out, or that a row has in a key or
// unique column, up to that column's ceiling.
StatusOr<std::vector<int64_t>> ReadLastValues(Sql& sql, const Model& model);
// It never goes back.
Status AdvanceSequence(Sql& sql, const Sequence& sequence, int64_t last);

}  // namespace cellsync
