#pragma once

#include <string>
#include <vector>

#include "connectors/postgres/sql.h"
#include "core/model/model.h"

namespace cellsync {

// The statements that would give this role what `run` needs, or before the first `migrate` what
// that needs too.
StatusOr<std::vector<std::string>> MissingGrants(Sql& sql, const Model& model);

}  // namespace cellsync
