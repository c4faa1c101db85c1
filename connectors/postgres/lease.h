// The row that says who is active. Database has what each of these does.
#pragma once

#include "connectors/postgres/database.h"
#include "connectors/postgres/sql.h"

namespace cellsync {

StatusOr<Lease> ReadLease(Sql& sql);
StatusOr<bool> TakeLease(Sql& sql, const Lease& seen, const Lease& own);
StatusOr<Lease> RenewLease(Sql& sql, uint64_t holder, bool gives_up);

// Its name, if one has the lease and has not been silent for so long.
StatusOr<Value> ReadActiveDaemon(Sql& sql, absl::Duration silence);

}  // namespace cellsync
