#pragma once

#include <memory>

#include "connectors/postgres/database.h"
#include "connectors/postgres/sql.h"

namespace cellsync {

Task<StatusOr<std::unique_ptr<Snapshot>>> OpenPostgresSnapshot(
    std::unique_ptr<PostgresConnection> connection, const Model& model, uint64_t epoch);

}  // namespace cellsync
