#pragma once

#include "core/routines/builder.h"

namespace cellsync::routine {

// The parameters are declared already. `outs` are the slots of the OUT parameters.
StatusOr<std::vector<Step>> CompilePlpgsql(Builder& builder, std::vector<Expression> outs);

}  // namespace cellsync::routine
