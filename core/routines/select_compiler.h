#pragma once

#include "core/routines/builder.h"

namespace cellsync::routine {

struct Selection {
  Query query;
  Fields fields;  // Its outputs, with their names. A name that is in doubt is empty.
};

StatusOr<Selection> CompileSelect(Builder& builder, const PgQuery__SelectStmt& select);
// A select list, or that of RETURNING.
StatusOr<Fields> CompileOutputs(Builder& builder, std::span<SqlNode* const> targets);
StatusOr<SortKey> SortKeyOf(const PgQuery__SortBy& sort, Expression value);

void ForEachExpression(const Routine& routine, const Query& query,
                       const std::function<void(const Expression&)>& visit);

}  // namespace cellsync::routine
