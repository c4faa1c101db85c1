#pragma once

#include "connectors/postgres/sql.h"
#include "core/model/schema.pb.h"

namespace cellsync {

// Completes `described.functions`, inside the caller's transaction. Its tables are described
// already.
Status DescribeFunctions(Sql& sql, schema::Schema& described);

}  // namespace cellsync
