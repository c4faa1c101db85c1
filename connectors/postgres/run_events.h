// Has PostgreSQL run events, each with the effect of a transaction of its own.
#pragma once

#include "connectors/postgres/sql.h"
#include "core/turns/hand_over.h"

namespace cellsync {

// As Database::HandOver.
StatusOr<HandedOver> RunEvents(Sql& sql, const Model& model, const HandOverRequest& request);

}  // namespace cellsync
