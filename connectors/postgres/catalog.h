#pragma once

#include "connectors/postgres/sql.h"
#include "core/model/schema.pb.h"

namespace cellsync {

// `wanted` with what the catalog says of its tables. Runs its own transaction.
StatusOr<schema::Schema> ReadCatalog(Sql& sql, const schema::Schema& wanted);
// The same, inside the caller's transaction.
StatusOr<schema::Schema> ReadCatalogWithin(Sql& sql, const schema::Schema& wanted);

// Changes whenever ReadCatalog's answer does. It is cheap, and waits for no lock.
StatusOr<std::string> ReadCatalogStamp(Sql& sql, const schema::Schema& wanted);

}  // namespace cellsync
