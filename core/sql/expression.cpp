#include "core/sql/expression.h"

#include <absl/container/inlined_vector.h>
#include <re2/re2.h>

#include <algorithm>
#include <span>

#include "core/base/text.h"
#include "core/sql/functions.h"
#include "core/values/array.h"
#include "core/values/datetime.h"
#include "core/values/json.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

using Op = Expression::Op;

StatusOr<std::string> RandomUuid(const std::function<uint64_t()>& random) {
  const uint64_t high = (random() & ~uint64_t{0xF000}) | 0x4000U;
  const uint64_t low = (random() >> 2U) | (uint64_t{1} << 63U);
  return ParseText({.kind = Kind::kUuid}, fmt::format("{:016x}{:016x}", high, low));
}

class Evaluator {
 public:
  Evaluator(RowView row, const Circumstances& circumstances)
      : row_(row), circumstances_(circumstances), session_(circumstances.session) {}

  StatusOr<Value> Evaluate(const Expression& node) const {
    ++circumstances_.work;
    switch (node.op) {
      case Op::kConstant: return Value(Weighed(node.constant));
      case Op::kColumn: return Value(Weighed(row_[node.column]));
      case Op::kOutside: return circumstances_.surroundings->EvaluateOutside(node);
      case Op::kNow: return Now(node.type);
      case Op::kRandomUuid: return RandomUuid(circumstances_.random);
      case Op::kAnd:
      case Op::kOr: return Connective(node);
      case Op::kCoalesce: return Coalesce(node);
      case Op::kCase: return Case(node);
      default: break;
    }
    if (node.sorted) return LookUp(node);
    if (node.op == Op::kCompare && std::ranges::all_of(node.operands, IsAtHand))
      return CompareAtHand(node);
    absl::InlinedVector<Value, 2> values;
    for (const Expression& operand : node.operands) {
      ASSIGN_OR_RETURN(values.emplace_back(), Evaluate(operand));
    }
    return Apply(node, values);
  }

 private:
  ValueView Weighed(ValueView value) const {
    constexpr size_t kBytesLikeOneNode = 8;
    if (value) circumstances_.work += value->size() / kBytesLikeOneNode;
    return value;
  }

  // Most CHECKs compare a column with a constant, and that needs no copy of either.
  static bool IsAtHand(const Expression& node) {
    return node.op == Op::kColumn || node.op == Op::kConstant;
  }

  Value CompareAtHand(const Expression& node) const {
    const auto view = [this](const Expression& operand) {
      return operand.op == Op::kColumn ? row_[operand.column] : ValueView(operand.constant);
    };
    const Expression& left = node.operands.front();
    const Expression& right = node.operands.back();
    const ValueView first = Weighed(view(left));
    const ValueView last = view(right);
    if (!first || !last) return std::nullopt;
    return Truth(Holds(node.comparison, Compare(left.type, *first, right.type, *last, session_)));
  }

  StatusOr<Value> Now(const Type& type) const {
    const Micros now = absl::ToUnixMicros(circumstances_.now);
    return MicrosText(type, type.Is(Kind::kTimestamptz) ? now : ToLocalTime(session_.zone, now));
  }

  // IN and NOT IN.
  StatusOr<Value> LookUp(const Expression& node) const {
    ASSIGN_OR_RETURN(const Value value, Evaluate(node.operands[0]));
    if (!value) return Value();
    const auto precedes = std::bind_front(NullFirst, std::cref(node.operands[0].type));
    if (std::ranges::binary_search(*node.sorted, value, precedes))
      return Truth(node.op == Op::kAny);
    return node.sorted->front() ? Truth(node.op == Op::kAll) : Value();
  }
  StatusOr<Value> Connective(const Expression& node) const {
    const bool decisive = node.op == Op::kOr;
    bool unknown = false;
    for (const Expression& operand : node.operands) {
      ASSIGN_OR_RETURN(const Value value, Evaluate(operand));
      if (value == Truth(decisive)) return value;
      unknown = unknown || !value;
    }
    return unknown ? Value() : Truth(!decisive);
  }

  StatusOr<Value> Coalesce(const Expression& node) const {
    for (const Expression& operand : node.operands) {
      ASSIGN_OR_RETURN(Value value, Evaluate(operand));
      if (value) return value;
    }
    return Value();
  }

  StatusOr<Value> Case(const Expression& node) const {
    for (size_t i = 0; i + 1 < node.operands.size(); i += 2) {
      ASSIGN_OR_RETURN(const Value condition, Evaluate(node.operands[i]));
      if (condition == "true") return Evaluate(node.operands[i + 1]);
    }
    return Evaluate(node.operands.back());
  }

  static Value Quantified(const Expression& node, const Value& value, const Value& array) {
    if (!array) return std::nullopt;
    const bool decisive = node.op == Op::kAny;
    bool unknown = false;
    for (const Value& element : Elements(node.operands[1].type, *array)) {
      if (!value || !element) {
        unknown = true;
      } else if (Holds(node.comparison, Compare(node.operands[0].type, *value, *element)) ==
                 decisive) {
        return Truth(decisive);
      }
    }
    return unknown ? Value() : Truth(!decisive);
  }

  static Value Extreme(const Expression& node, std::span<const Value> values) {
    Value best;
    for (const Value& value : values) {
      if (value && (!best || Holds(node.comparison, Compare(node.type, *value, *best))))
        best = value;
    }
    return best;
  }

  StatusOr<Value> CallFunction(const Expression& node, std::span<const Value> values) const {
    const bool has_null = std::ranges::any_of(values, std::logical_not());
    if (has_null && !node.function->Has(Function::kTakesNulls)) return Value();
    ASSIGN_OR_RETURN(Value result, node.function->evaluate(
                                       {.node = node, .arguments = values, .session = session_}));
    if (Weighed(result).value_or("").size() > kMaxValueBytes &&
        !node.function->Has(Function::kIsSure))
      return Unsure("the value is too large");
    return result;
  }

  StatusOr<Value> Apply(const Expression& node, std::span<const Value> values) const {
    if (node.op == Op::kExtreme) return Extreme(node, values);
    if (node.op == Op::kArray) return ArrayOf(node.type, {values.begin(), values.end()});
    if (node.op == Op::kCountNulls) return std::to_string(std::ranges::count(values, Value()));
    if (node.op == Op::kCall) return CallFunction(node, values);
    const Value& first = values.front();
    const Value& last = values.back();
    if (node.op == Op::kIsNull) return Truth(!first);
    if (node.op == Op::kAny || node.op == Op::kAll) return Quantified(node, first, last);
    if (first && last) return ApplyStrict(node, *first, *last);
    return node.op == Op::kDistinct ? Truth(first || last) : Value();
  }

  StatusOr<Value> ApplyStrict(const Expression& node, const std::string& first,
                              const std::string& last) const {
    const Type& type = node.operands.front().type;
    const Type& last_type = node.operands.back().type;
    switch (node.op) {
      case Op::kNot: return Truth(first != "true");
      case Op::kCast: return Cast(type, node.type, first, session_);
      case Op::kCastInUtc: return Cast(type, node.type, first);
      case Op::kDistinct: return Truth(Compare(type, first, last_type, last, session_) != 0);
      case Op::kCompare:
        return Truth(Holds(node.comparison, Compare(type, first, last_type, last, session_)));
      case Op::kArithmetic: return Combine(type, first, node.arithmetic, last_type, last, session_);
      case Op::kRegex: return Truth(RE2::PartialMatch(first, *node.pattern));
      default: break;
    }
    Require(node.op == Op::kLike);
    return Truth(RE2::FullMatch(first, *node.pattern));
  }

  RowView row_;
  const Circumstances& circumstances_;
  const SessionRules& session_;
};

}  // namespace

StatusOr<Value> Expression::Evaluate(RowView row, const Circumstances* circumstances) const {
  thread_local const Circumstances kInUtc;
  return Evaluator(row, circumstances != nullptr ? *circumstances : kInUtc).Evaluate(*this);
}

StatusOr<bool> Expression::IsTrueOf(RowView row) const {
  ASSIGN_OR_RETURN(const Value value, Evaluate(row));
  return value == "true";
}

bool Expression::IsRandom() const {
  return op == Op::kRandomUuid || is_volatile ||
         std::ranges::any_of(operands, &Expression::IsRandom);
}

bool Expression::CanDoubt() const {
  if (op == Op::kCall && !function->Has(Function::kIsSure)) return true;
  return std::ranges::any_of(operands, &Expression::CanDoubt);
}

bool Expression::DependsOnZone() const {
  if (op == Op::kNow) return !type.Is(Kind::kTimestamptz);
  if (std::ranges::any_of(operands, &Expression::DependsOnZone)) return true;
  if (op == Op::kCall && function->Has(Function::kUsesZone)) {
    const auto is_instant = [](const Expression& one) {
      return one.type.kind == Kind::kTimestamptz;
    };
    return std::ranges::any_of(operands, is_instant);
  }
  if (op == Op::kCast) return CrossesZones(operands[0].type, type);
  const bool combines = op == Op::kCompare || op == Op::kDistinct || op == Op::kArithmetic;
  return combines && CrossesZones(operands[0].type, operands[1].type);
}

void Expression::CollectColumns(std::vector<size_t>& columns) const {
  if (op == Op::kColumn) columns.push_back(column);
  for (const Expression& operand : operands) operand.CollectColumns(columns);
}

bool IsSameNode(const Expression& left, const Expression& right) {
  const bool has_same_type = left.type.kind == right.type.kind &&
                             left.type.precision == right.type.precision &&
                             left.type.scale == right.type.scale;
  return has_same_type && left.op == right.op && left.constant == right.constant &&
         left.function == right.function && left.comparison == right.comparison &&
         left.arithmetic == right.arithmetic;
}

void AddConjuncts(Expression condition, std::vector<Expression>& conjuncts) {
  if (condition.op != Expression::Op::kAnd) return conjuncts.push_back(std::move(condition));
  for (Expression& operand : condition.operands) AddConjuncts(std::move(operand), conjuncts);
}

}  // namespace cellsync
