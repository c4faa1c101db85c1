// Builds expressions with the casts that PostgreSQL would put in, folding what is constant.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/sql/expression.h"

namespace cellsync {

Expression Constant(Type type, Value value);
Expression Literal(Value text);
Expression Operation(Expression::Op op, Type type, std::vector<Expression> operands);
// What depends on the time zone is left to be evaluated.
Expression Folded(Expression expression);
// Folds that too, throughout, for an expression that is only ever evaluated in UTC.
Expression FoldedInUtc(Expression expression);
Expression Negation(Expression condition);

StatusOr<Expression> CastTo(const Type& type, Expression expression);

// Casts all to one type, which it returns.
StatusOr<Type> Unify(std::span<Expression* const> expressions);

// `op` is kCompare, kDistinct, kAny or kAll.
StatusOr<Expression> Comparing(Expression::Op op, Comparison comparison, Expression left,
                               Expression right);
StatusOr<Expression> Calculating(Arithmetic arithmetic, Expression left, Expression right);
StatusOr<Expression> Matching(Expression text, const Expression& like_pattern);
// For the plain patterns that mean the same to PostgreSQL and RE2, under any collation.
StatusOr<Expression> MatchingRegex(Expression text, const Expression& pattern);

// Text takes its collation from the first column in it. Null if it has none.
const Collation* CollationOf(const Expression& expression);

}  // namespace cellsync
