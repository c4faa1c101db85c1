// Each aggregate is one row of the table in aggregates.cpp.
#pragma once

#include "core/routines/builder.h"

namespace cellsync::routine {

struct Aggregator {
  std::string_view name;
  size_t arguments = 0;
  // Casts the arguments, and gives the result's type.
  StatusOr<Type> (*compile)(std::vector<Expression>& arguments) = nullptr;
  // For one or more rows of arguments.
  StatusOr<Value> (*add_up)(const Type& type, const Rows& rows,
                            const SessionRules& session) = nullptr;
  bool takes_nulls = false;  // Otherwise rows whose first argument is NULL are left out.
};

bool IsAggregate(std::string_view name);
// Adds it to `builder.aggregating`, and gives the slot of its result.
StatusOr<Expression> CompileAggregate(Builder& builder, std::string_view name,
                                      const PgQuery__FuncCall& call);
StatusOr<Value> AddUp(const Aggregate& aggregate, Rows rows, const SessionRules& session);

}  // namespace cellsync::routine
