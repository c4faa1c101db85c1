// The tables and functions through which sessions take turns, and the guard that makes them.
#pragma once

#include "connectors/postgres/sql.h"

namespace cellsync {

Status CreateTurnSchema(Sql& sql);

}  // namespace cellsync
