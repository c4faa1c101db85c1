// What a routine returns. Each of these casts the values to the types of its result.
#pragma once

#include "core/routines/statement_compiler.h"

namespace cellsync::routine {

// `value` is empty for a bare RETURN or RETURN NEXT. `outs` are the slots of the OUT parameters.
StatusOr<Action> Returning(Builder& builder, const std::string& value, bool goes_on,
                           const std::vector<Expression>& outs);
// RETURN QUERY.
StatusOr<Action> ReturningQuery(Builder& builder, const std::string& sql);
// The last statement of a SQL function.
StatusOr<Action> ReturningRowsOf(Builder& builder, CompiledStatement compiled);

}  // namespace cellsync::routine
