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

// Only the casts that PostgreSQL makes unasked: for a function's argument, and for a column.
StatusOr<Expression> Widened(const Type& type, Expression expression);
StatusOr<Expression> AssignedTo(const Type& type, Expression expression);
// Apart from length and precision.
bool IsSameType(const Type& left, const Type& right);
// Whether the text of a timestamp means the same in every session.
bool NamesItsZone(std::string_view text);

// Casts all to one type, which it returns. The first is for comparing them, and the second for
// choosing one of them.
StatusOr<Type> Unify(std::span<Expression* const> expressions);
StatusOr<Type> UnifyChoices(std::span<Expression* const> expressions);
// Whether cellsync puts its values in PostgreSQL's order.
Status CheckOrderable(const Expression& value);

// `op` is kCompare, kDistinct, kAny or kAll.
StatusOr<Expression> Comparing(Expression::Op op, Comparison comparison, Expression left,
                               Expression right);
StatusOr<Expression> Calculating(Arithmetic arithmetic, Expression left, Expression right);
StatusOr<Expression> Matching(Expression text, const Expression& like_pattern);
// For the plain patterns that mean the same to PostgreSQL and RE2, under any collation.
StatusOr<Expression> MatchingRegex(Expression text, const Expression& pattern);

// Text takes its collation from the columns in it. Unknown if they differ, and nullopt if it has
// none.
std::optional<Collation> CollationOf(const Expression& expression);

}  // namespace cellsync
