#pragma once

#include "core/routines/builder.h"
#include "core/routines/tokens.h"

namespace cellsync::routine {

// `text` is what follows the word RAISE.
StatusOr<Action> CompileRaise(Builder& builder, const std::string& text);
// For a SQLSTATE, or the name of one of the usual conditions.
StatusOr<std::string> SqlstateNamed(std::string_view name);

}  // namespace cellsync::routine
