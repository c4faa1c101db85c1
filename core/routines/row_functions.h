// The built-in functions that can stand in FROM. Each is one row of the table in row_functions.cpp.
#pragma once

#include "core/routines/query.h"

namespace cellsync::routine {

struct RowFunction {
  std::string_view name;
  // Casts the arguments, and gives its columns. One that has no name takes that of its alias.
  StatusOr<std::vector<Column>> (*compile)(std::vector<Expression>& arguments) = nullptr;
  // For arguments that are not NULL.
  StatusOr<Rows> (*rows)(const RowCall& call, const std::vector<std::string>& arguments) = nullptr;
};

// Null if there is none.
const RowFunction* FindRowFunction(std::string_view name);

}  // namespace cellsync::routine
