#include "core/sql/typing.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "core/base/text.h"
#include "core/sql/functions.h"
#include "core/values/array.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

using Op = Expression::Op;

bool IsConstant(const Expression& expression) { return expression.op == Op::kConstant; }

// A long list of values is searched, and not scanned for each row.
void SortList(Expression& expression) {
  const bool looks_up = (expression.op == Op::kAny && expression.comparison == Comparison::kEq) ||
                        (expression.op == Op::kAll && expression.comparison == Comparison::kNe);
  if (!looks_up || expression.sorted || !IsConstant(expression.operands[1])) return;
  const Expression& list = expression.operands[1];
  std::vector<Value> elements = Elements(list.type, list.constant.value_or("[]"));
  if (elements.empty()) return;
  std::ranges::sort(elements, std::bind_front(NullFirst, list.type.Element()));
  expression.sorted = std::make_shared<const std::vector<Value>>(std::move(elements));
}

Expression Fold(Expression expression, bool in_utc) {
  SortList(expression);
  if (expression.op <= Op::kRandomUuid || !std::ranges::all_of(expression.operands, IsConstant) ||
      (!in_utc && expression.DependsOnZone()))
    return expression;
  auto value = expression.Evaluate({});
  if (!value.ok()) return expression;
  return Constant(expression.type, *std::move(value));
}

Status CheckOrder(const Type& type, const Expression& collated) {
  if (type.Element().IsJson()) return Invalid("JSON cannot be ordered");
  if (type.IsOpaque()) return Invalid("only PostgreSQL can order that type");
  if (type.Element().IsText() && !CollationOf(collated).value_or(Collation()).byte_order)
    return Invalid("the order of text depends on its collation");
  return OkStatus();
}

StatusOr<Expression> ReadLiteral(const Type& type, const Value& text) {
  if (!text) return Constant(type, {});
  const bool is_local = type.kind == Kind::kTimestamptz && !NamesItsZone(*text);
  Type as_written = type;
  if (is_local) as_written.kind = Kind::kTimestamp;
  ASSIGN_OR_RETURN(std::string value, ParseText(as_written, *text));
  Expression constant = Constant(as_written, std::move(value));
  return is_local ? Operation(Op::kCast, type, {std::move(constant)}) : constant;
}

Status UnifyWithElements(Expression& value, Expression& array) {
  if (!array.untyped && !array.type.array) return Invalid("ANY and ALL need an array");
  Expression element = array.untyped ? Literal({}) : Constant(array.type.Element(), {});
  ASSIGN_OR_RETURN(Type type, Unify(std::array{&value, &element}));
  type.array = true;
  ASSIGN_OR_RETURN(array, CastTo(type, std::move(array)));
  return OkStatus();
}

}  // namespace

Expression Constant(Type type, Value value) {
  return {.type = std::move(type), .constant = std::move(value)};
}

Expression Literal(Value text) { return {.constant = std::move(text), .untyped = true}; }

Expression Operation(Op op, Type type, std::vector<Expression> operands) {
  return {.op = op, .type = std::move(type), .operands = std::move(operands)};
}

Expression Folded(Expression expression) { return Fold(std::move(expression), false); }

Expression FoldedInUtc(Expression expression) {
  for (Expression& operand : expression.operands) operand = FoldedInUtc(std::move(operand));
  return Fold(std::move(expression), true);
}

Expression Negation(Expression condition) {
  return Folded(Operation(Op::kNot, {.kind = Kind::kBoolean}, {std::move(condition)}));
}

StatusOr<Expression> CastTo(const Type& type, Expression expression) {
  if (type.IsOpaque()) return Invalid("only PostgreSQL can read that type");
  if (expression.untyped) return ReadLiteral(type, expression.constant);
  const Type& from = expression.type;
  if (from.kind == type.kind && from.array == type.array && type.precision < 0) return expression;
  if (IsConstant(expression) && expression.constant == "[]" && from.array && type.array)
    return Constant(type, "[]");
  if (!CanCast(from, type)) return Invalid("cannot cast {} to {}", from.Name(), type.Name());

  return Folded(Operation(Op::kCast, type, {std::move(expression)}));
}

bool IsSameType(const Type& left, const Type& right) {
  if (left.kind != right.kind || left.array != right.array || left.IsOpaque()) return false;
  return left.kind != Kind::kEnum || *left.labels == *right.labels;
}

bool NamesItsZone(std::string_view text) {
  static const RE2 kLocal(R"((?i)(^|[\s{,"])\d+-?\d+-?\d+([t ][\d:.]+)?( bc)?\s*($|[},"]))");
  static const RE2 kZoned(R"((?i)\d[t ][\d:.]+ ?(z|utc|gmt|[+-]\d))");
  return RE2::PartialMatch(std::string(text), kZoned) ||
         !RE2::PartialMatch(std::string(text), kLocal);
}

StatusOr<Expression> Widened(const Type& type, Expression expression) {
  const Type from = expression.type.Element();
  const Type to = type.Element();
  const bool are_ranked = (from.IsNumber() && to.IsNumber()) || (from.IsMoment() && to.IsMoment());
  const bool widens =
      IsSameType(from, to) || (are_ranked && from.kind < to.kind) || (from.IsText() && to.IsText());
  if (expression.untyped || (widens && expression.type.array == type.array))
    return CastTo(type, std::move(expression));
  return Invalid("expected {}, not {}", type.Name(), expression.type.Name());
}

StatusOr<Expression> AssignedTo(const Type& type, Expression expression) {
  const Type from = expression.type.Element();
  const Type to = type.Element();
  const bool are_akin = (from.IsNumber() && to.IsNumber()) || (from.IsMoment() && to.IsMoment()) ||
                        (from.IsJson() && to.IsJson());
  if (are_akin) return CastTo(type, std::move(expression));
  if (!type.IsText() || expression.type.IsText()) return Widened(type, std::move(expression));
  ASSIGN_OR_RETURN(Expression text, Converted({.kind = Kind::kText}, std::move(expression)));
  return CastTo(type, std::move(text));
}

StatusOr<Type> UnifyChoices(std::span<Expression* const> expressions) {
  const auto has = [&](auto... kinds) {
    return std::ranges::any_of(expressions, [&](const Expression* one) {
      return !one->untyped && ((one->type.kind == kinds) || ...);
    });
  };
  if (has(Kind::kChar) && has(Kind::kText, Kind::kVarchar))
    return Invalid("a choice between char and other text is not supported");
  // An operator would take these as doubles.
  if (has(Kind::kReal) && !has(Kind::kDouble)) {
    for (Expression* one : expressions) {
      if (!one->type.IsExact()) continue;
      ASSIGN_OR_RETURN(*one, CastTo({.kind = Kind::kReal}, std::move(*one)));
    }
  }
  return Unify(expressions);
}

Status CheckOrderable(const Expression& value) { return CheckOrder(value.type, value); }

StatusOr<Type> Unify(std::span<Expression* const> expressions) {
  std::optional<Type> common;
  for (const Expression* expression : expressions) {
    if (expression->untyped) continue;
    const Type so_far = common.value_or(expression->type);
    common = CommonType(so_far, expression->type);
    if (!common && (so_far.IsOpaque() || expression->type.IsOpaque()))
      return Invalid(
          "only PostgreSQL can compare values of a type that cellsync does not know, such as "
          "citext");
    if (!common)
      return Invalid("cannot compare {} with {}", so_far.Name(), expression->type.Name());
  }
  Type type = common.value_or(Type());
  for (Expression* expression : expressions) {
    ASSIGN_OR_RETURN(*expression, CastTo(type, std::move(*expression)));
  }
  return type;
}

StatusOr<Expression> Comparing(Op op, Comparison comparison, Expression left, Expression right) {
  const bool quantified = op == Op::kAny || op == Op::kAll;
  if (quantified) {
    RETURN_IF_ERROR(UnifyWithElements(left, right));
  } else if (!left.type.IsMoment() || !right.type.IsMoment()) {
    // A date compares with a timestamp as it is: not every date can be cast to one.
    RETURN_IF_ERROR(Unify(std::array{&left, &right}).status());
  }
  Expression result = Operation(op, {.kind = Kind::kBoolean}, {std::move(left), std::move(right)});
  result.comparison = comparison;
  if (comparison != Comparison::kEq && comparison != Comparison::kNe)
    RETURN_IF_ERROR(CheckOrder(result.operands[0].type, result));
  return result;
}

StatusOr<Expression> Calculating(Arithmetic arithmetic, Expression left, Expression right) {
  const bool adds = arithmetic == Arithmetic::kAdd;
  if (adds && right.type.IsMoment() && !left.type.IsMoment()) std::swap(left, right);
  if (adds && left.type.IsTimestamp() && right.untyped) {
    ASSIGN_OR_RETURN(right, CastTo({.kind = Kind::kInterval}, std::move(right)));
  }
  if (left.untyped || right.untyped) RETURN_IF_ERROR(Unify(std::array{&left, &right}).status());
  const auto type = ResultType(left.type, arithmetic, right.type);
  if (!type) {
    return Invalid("{} {} {} is not supported", left.type.Name(), static_cast<char>(arithmetic),
                   right.type.Name());
  }
  Expression result = Operation(Op::kArithmetic, *type, {std::move(left), std::move(right)});
  result.arithmetic = arithmetic;
  return result;
}

StatusOr<Expression> Matching(Expression text, const Expression& like_pattern) {
  if (!text.type.IsText() || !like_pattern.type.IsText() || !IsConstant(like_pattern)) {
    return Invalid("LIKE needs text and a constant pattern");
  }
  if (!like_pattern.constant) return Constant({.kind = Kind::kBoolean}, {});
  const std::string& pattern = *like_pattern.constant;
  std::string regex = "(?s)";
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == '%' || pattern[i] == '_') {
      regex += pattern[i] == '%' ? ".*" : ".";
      continue;
    }
    if (pattern[i] == '\\' && ++i == pattern.size())
      return Invalid("a LIKE pattern must not end with a backslash");
    regex += RE2::QuoteMeta(pattern.substr(i, 1));
  }
  Expression result = Operation(Op::kLike, {.kind = Kind::kBoolean}, {std::move(text)});
  result.constant = pattern;
  result.pattern = std::make_shared<RE2>(regex, RE2::Quiet);
  if (!result.pattern->ok()) return Invalid("the LIKE pattern is too long");
  return result;
}

StatusOr<Expression> MatchingRegex(Expression text, const Expression& pattern) {
  constexpr std::string_view kSet = R"(\[\^?(?:[A-Za-z0-9]-[A-Za-z0-9]|[\w@.%+ /#]|\\[.\-])+-?\])";
  constexpr std::string_view kLiteral = R"([\w @:,/#=%!'"<>;&~.-]|\\[.+*?()\[\]{}|^$\\/-])";
  constexpr std::string_view kRepeat = R"([*+?]|\{(?:1?\d)?\d(?:,(?:(?:1?\d)?\d)?)?\})";
  static const RE2 kPlain(
      fmt::format(R"((?:[$^|(]|(?:{}|{}|\))(?:{})?)*)", kSet, kLiteral, kRepeat));
  const bool is_plain = text.type.IsText() && pattern.type.IsText() && IsConstant(pattern) &&
                        pattern.constant && RE2::FullMatch(*pattern.constant, kPlain);
  Expression result = Operation(Op::kRegex, {.kind = Kind::kBoolean}, {std::move(text)});
  result.constant = pattern.constant;
  if (is_plain) result.pattern = std::make_shared<RE2>("(?s)" + *pattern.constant, RE2::Quiet);
  if (is_plain && result.pattern->ok()) return result;
  return Invalid(
      "only regular expressions of plain ASCII, without classes such as \\w, are supported");
}

std::optional<Collation> CollationOf(const Expression& expression) {
  const bool is_text_column = expression.op == Op::kColumn && expression.type.Element().IsText();
  if (is_text_column || expression.is_collated) return expression.collation;
  std::optional<Collation> common;
  for (const Expression& operand : expression.operands) {
    const std::optional<Collation> own = CollationOf(operand);
    if (own) common = common && common != own ? Collation() : own;
  }
  return common;
}

}  // namespace cellsync
