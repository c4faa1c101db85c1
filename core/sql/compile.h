// From SQL syntax to an expression. What cellsync cannot evaluate exactly is an error.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/sql/expression.h"
#include "core/sql/syntax.h"

namespace cellsync {

// What the names in an expression mean.
struct Vocabulary {
  std::function<StatusOr<Expression>(const std::vector<std::string>& name)> column;
  std::map<std::string, Type> types{};  // Enums and domains.
  // Whether the clock and random values may be used. Only a default is worked out just once.
  bool may_vary = false;
};

StatusOr<Expression> Compile(const SqlNode& node, const Vocabulary& vocabulary);
StatusOr<Expression> Compile(const std::string& sql, const Vocabulary& vocabulary);

}  // namespace cellsync
