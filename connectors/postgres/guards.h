// The triggers that keep other writers off cached tables.
#pragma once

#include <string>
#include <vector>

#include "connectors/postgres/sql.h"
#include "core/model/schema.pb.h"

namespace cellsync {

// The tables and partitions whose guard is absent or disabled.
StatusOr<std::vector<std::string>> FindUnguarded(Sql& sql, const schema::Schema& schema);

// Guards exactly the schema's tables; an empty schema removes every guard. Waits for their current
// writers, so what is read afterwards is complete.
Status SetGuards(Sql& sql, const schema::Schema& schema);

}  // namespace cellsync
