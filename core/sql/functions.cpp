#include "core/sql/functions.h"

#include <algorithm>
#include <cmath>

namespace cellsync {
namespace {

std::vector<const Function*> Named(std::string_view name) {
  std::vector<const Function*> found;
  for (const auto family : {FunctionsOfNumbers(), FunctionsOfText(), FunctionsOfTimes(),
                            FunctionsOfJson(), FunctionsOfArrays()}) {
    for (const Function& function : family) {
      if (function.name == name) found.push_back(&function);
    }
  }
  return found;
}

Status NotSupported(std::string_view name) {
  const bool is_operator =
      name.find_first_of("abcdefghijklmnopqrstuvwxyz") == std::string_view::npos;
  if (is_operator) return Invalid("the operator {} is not supported for these types", name);
  return Invalid("the function {}() is not supported", name);
}

}  // namespace

StatusOr<Expression> Calling(std::string_view name, std::vector<Expression> arguments) {
  Status refusal = NotSupported(name);
  Expression call = Operation(Expression::Op::kCall, {}, std::move(arguments));
  for (const Function* function : Named(name)) {
    if (function->arguments != kAnyNumber && function->arguments != call.operands.size()) continue;
    call.function = function;
    auto compiled = function->compile(call);
    if (compiled.ok()) return compiled;
    refusal = compiled.status();
  }
  return refusal;
}

bool IsOperator(std::string_view name) { return !Named(name).empty(); }

bool IsCallOf(const Expression& expression, std::string_view name) {
  return expression.op == Expression::Op::kCall && expression.function->name == name;
}

Status Unsupported(const Expression& call) { return NotSupported(call.function->name); }

Status LeftToPostgres(const Call& call) {
  return Unsure("PostgreSQL has to work out {} for these arguments", call.node.function->name);
}

Expression Giving(Type type, Expression call) {
  call.type = std::move(type);
  return call;
}

StatusOr<Value> DoubleValue(double number) {
  if (!std::isfinite(number)) return Unsure("the number is not finite");
  return ParseNumber({.kind = Kind::kDouble}, fmt::format("{}", number));
}

StatusOr<Expression> WithSignature(Kind result, std::initializer_list<Kind> parameters,
                                   Expression call) {
  const auto* kind = parameters.begin();
  for (Expression& argument : call.operands) {
    const Type type{.kind = *kind++};
    // PostgreSQL takes a quoted literal for text, if another function of the name lets it.
    if (argument.untyped && type.IsNumber()) return Unsupported(call);
    auto widened = Widened(type, std::move(argument));
    if (!widened.ok()) return Unsupported(call);
    argument = *std::move(widened);
  }
  return Giving({.kind = result}, std::move(call));
}

}  // namespace cellsync
