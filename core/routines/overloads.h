#pragma once

#include "core/routines/names.h"

namespace cellsync::routine {

struct Overload {
  const schema::Function* function = nullptr;
  std::vector<std::optional<Expression>> arguments{};  // For each parameter. Unset: its default.
};

// Fails unless PostgreSQL's choice is beyond doubt. An argument by position has no name.
StatusOr<Overload> ChooseOverload(const std::vector<const schema::Function*>& candidates,
                                  const Fields& arguments);

}  // namespace cellsync::routine
