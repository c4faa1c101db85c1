#pragma once

#include "connectors/postgres/sql.h"

namespace cellsync {

// If a session of cellsync's has waited over a second for a lock or for a standby: a sentence that
// names the sessions in its way. It takes no lock itself.
StatusOr<Value> DescribeBlock(Sql& sql);

}  // namespace cellsync
