#pragma once

#include "connectors/postgres/sql.h"
#include "core/model/model.h"

namespace cellsync {

// Aims a stored model at its tables as they are now, through renames, drops and new types, so that
// entries that were planned on it can still be flushed.
Status Retarget(Sql& sql, Model& model);

}  // namespace cellsync
