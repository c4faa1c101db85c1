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
  // Whether the caller can hand over an event for which an expression is Unsure.
  bool may_doubt = false;
  // Of text that no column gives a collation.
  std::optional<Collation> collation{};
  // Has the first look at each node, and gives nullopt for those that it leaves to the compiler.
  std::function<StatusOr<std::optional<Expression>>(const SqlNode& node)> special{};
};

std::optional<Comparison> ComparisonNamed(std::string_view name);

StatusOr<Expression> Compile(const SqlNode& node, const Vocabulary& vocabulary);
StatusOr<Expression> Compile(const std::string& sql, const Vocabulary& vocabulary);

}  // namespace cellsync
