#pragma once

#include "core/sql/expression.h"

namespace cellsync::routine {

// PostgreSQL has not analysed a function's statements yet, as it has a CHECK. This refuses what the
// compiler takes, but PostgreSQL would refuse or simplify.
Status Vet(const Expression& expression);

}  // namespace cellsync::routine
