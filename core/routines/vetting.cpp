#include "core/routines/vetting.h"

#include <algorithm>

#include "core/sql/typing.h"

namespace cellsync::routine {
namespace {

using Op = Expression::Op;

bool IsConstant(const Expression& expression) { return expression.op == Op::kConstant; }

bool LacksOperator(const Expression& node) {
  const bool compares = node.op == Op::kCompare || node.op == Op::kDistinct ||
                        node.op == Op::kAny || node.op == Op::kAll;
  if (!compares && node.op != Op::kArithmetic) return false;
  const Type left = node.operands[0].type.Element();
  const Type right = node.operands[1].type.Element();
  if (compares) return left.Is(Kind::kJson) || (left.Is(Kind::kEnum) && !IsSameType(left, right));
  return (node.arithmetic == Arithmetic::kRemainder && node.type.IsFloat()) ||
         (left.Is(Kind::kDate) && right.Is(Kind::kBigint));
}

// A constant can decide the result, and then the call beside it is never made.
bool MayDropCall(const Expression& node) {
  const bool connects = node.op == Op::kAnd || node.op == Op::kOr;
  const bool is_strict = node.op >= Op::kNot;
  const auto decides = [&](const Expression& operand) {
    return IsConstant(operand) && (connects || (is_strict && !operand.constant));
  };
  return std::ranges::any_of(node.operands, decides) && node.IsRandom();
}

}  // namespace

Status Vet(const Expression& expression) {
  for (const Expression& operand : expression.operands) RETURN_IF_ERROR(Vet(operand));
  if (LacksOperator(expression)) return Invalid("PostgreSQL has no such operator");
  if (MayDropCall(expression))
    return Invalid("PostgreSQL may leave out a call that stands beside a constant");
  // PostgreSQL works it out beforehand, and fails even if it is never reached.
  const bool is_constant =
      expression.op > Op::kRandomUuid && std::ranges::all_of(expression.operands, IsConstant);
  return is_constant ? Within("a constant expression", expression.Evaluate({}).status())
                     : OkStatus();
}

}  // namespace cellsync::routine
