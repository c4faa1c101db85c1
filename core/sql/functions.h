// The SQL functions that cellsync can evaluate. Each is one row of the table in functions.cpp.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/sql/expression.h"

namespace cellsync {

constexpr size_t kAnyNumber = SIZE_MAX;

// An operator such as `->>` is a function of that name.
struct Function {
  std::string_view name;
  size_t arguments = 0;  // Or kAnyNumber.
  // Takes a call of this function with its arguments as they were written. Gives it its type and
  // their casts, or puts another expression in its place, or refuses it.
  StatusOr<Expression> (*compile)(Expression call) = nullptr;
  // For arguments that are not NULL. Null if `compile` never leaves a call.
  StatusOr<Value> (*evaluate)(const Expression& call, std::span<const Value> arguments) = nullptr;
};

StatusOr<Expression> Calling(std::string_view name, std::vector<Expression> arguments);
bool IsOperator(std::string_view name);
bool IsCallOf(const Expression& expression, std::string_view name);

}  // namespace cellsync
