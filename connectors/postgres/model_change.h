// Stores a new model beside running daemons. Database has what each of these does.
#pragma once

#include "connectors/postgres/database.h"
#include "connectors/postgres/sql.h"

namespace cellsync {

StatusOr<Leftovers> ReadLeftovers(Sql& sql, const schema::Schema& next);
Status StoreModelChange(Sql& sql, const ModelChange& change);

}  // namespace cellsync
