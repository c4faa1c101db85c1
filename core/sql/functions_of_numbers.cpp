// Functions of numbers, and those that take any type.
#include <array>
#include <cmath>

#include "core/sql/functions.h"
#include "core/values/decimal.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

using Op = Expression::Op;
using Compiled = StatusOr<Expression>;
using enum Kind;

Compiled OnNumber(Expression call) {
  call.type = call.operands[0].type.Unlimited();
  if (!call.type.IsNumber()) return Unsupported(call);
  return call;
}

// PostgreSQL has these for numeric and for double precision, and prefers the second.
Compiled OnFraction(Expression call) {
  if (call.operands[0].type.Is(kNumeric)) return Typed<kNumeric, kNumeric>(std::move(call));
  return Typed<kDouble, kDouble>(std::move(call));
}

// The scale of a numeric result differs between PostgreSQL's versions.
Compiled OnDoubles(Expression call) {
  const auto is_numeric = [](const Expression& one) { return one.type.Is(kNumeric); };
  const auto is_float = [](const Expression& one) { return one.type.IsFloat(); };
  if (std::ranges::any_of(call.operands, is_numeric) &&
      std::ranges::none_of(call.operands, is_float))
    return Invalid("{} is supported only for integers and floats", call.function->name);
  return Typed<kDouble, kDouble, kDouble>(std::move(call));
}

Compiled OnBits(Expression call) {
  const Type left = call.operands[0].type;
  const Type right = call.operands[1].type;
  if (!left.IsInteger() || !right.IsInteger()) return Unsupported(call);
  if (call.function->name.size() == 1)
    return Giving(CommonNumberType(left, right), std::move(call));
  if (right.Is(kBigint)) return Unsupported(call);
  return Giving(left, std::move(call));
}

Compiled AsRemainder(Expression call) {
  if (!call.operands[0].type.IsExact() || !call.operands[1].type.IsExact())
    return Unsupported(call);
  return Calculating(Arithmetic::kRemainder, call.operands[0], call.operands[1]);
}

Compiled AsCountOfNulls(Expression call) {
  if (call.operands.empty()) return Unsupported(call);
  return Operation(Op::kCountNulls, {.kind = kInteger}, std::move(call.operands));
}

Compiled AsCountOfValues(Expression call) {
  Expression all = Constant({.kind = kInteger}, std::to_string(call.operands.size()));
  ASSIGN_OR_RETURN(Expression nulls, AsCountOfNulls(std::move(call)));
  return Calculating(Arithmetic::kSubtract, std::move(all), std::move(nulls));
}

Compiled AsRandomUuid(Expression /*call*/) {
  return Operation(Op::kRandomUuid, {.kind = kUuid}, {});
}

double DoubleAt(const Call& call, size_t i) { return ToDouble(call.TypeOf(i), call[i]); }

StatusOr<Value> Abs(const Call& call) {
  return ParseText(call.node.type, call[0].substr(call[0].starts_with('-') ? 1 : 0));
}

enum class Towards : int8_t { kBelow = -1, kZero = 0, kAbove = 1, kNearest = 2 };

double Whole(double number, Towards way) {
  if (way == Towards::kBelow) return std::floor(number);
  if (way == Towards::kAbove) return std::ceil(number);
  return way == Towards::kZero ? std::trunc(number) : std::nearbyint(number);
}

// A second argument is the scale.
template <Towards kWay>
StatusOr<Value> Round(const Call& call) {
  if (call.node.type.IsFloat()) return DoubleValue(Whole(DoubleAt(call, 0), kWay));
  const Decimal number = Decimal::Of(call[0]);
  const int64_t scale = call.Size() > 1 ? call.Integer(1) : 0;
  if (!number.IsFinite() || std::abs(scale) > 100) return LeftToPostgres(call);
  const Decimal nearest = number.Rounded(static_cast<int>(scale));
  if (kWay == Towards::kNearest) return nearest.Text();
  const bool goes_up = kWay == Towards::kZero ? call[0].starts_with('-') : kWay == Towards::kAbove;
  const int order = nearest.Compare(number);
  if (goes_up ? order >= 0 : order <= 0) return nearest.Text();
  return (nearest + Decimal::Of(fmt::format("{}1e{}", goes_up ? "" : "-", -scale))).Text();
}

StatusOr<Value> Sign(const Call& call) {
  const Decimal number = Decimal::Of(call[0]);
  if (number.IsNan()) return LeftToPostgres(call);
  if (number.IsZero()) return "0";
  return call[0].starts_with('-') ? "-1" : "1";
}

StatusOr<Value> SquareRoot(const Call& call) { return DoubleValue(std::sqrt(DoubleAt(call, 0))); }

// Only a result that is exact is the same in every C library.
StatusOr<Value> Power(const Call& call) {
  constexpr double kLargestExact = 0x1p53;
  const double base = DoubleAt(call, 0);
  const double exponent = DoubleAt(call, 1);
  const double result = std::pow(base, exponent);
  const bool is_exact = base == std::trunc(base) && exponent == std::trunc(exponent) &&
                        exponent >= 0 && std::abs(result) < kLargestExact;
  return is_exact ? DoubleValue(result) : LeftToPostgres(call);
}

template <typename Operator>
StatusOr<Value> Bitwise(const Call& call) {
  return std::to_string(Operator()(call.Integer(0), call.Integer(1)));
}

StatusOr<Value> Shift(const Call& call) {
  const int64_t places = call.Integer(1);
  if (places < 0 || places >= (call.node.type.Is(kBigint) ? 63 : 31)) return LeftToPostgres(call);
  const int64_t factor = int64_t{1} << static_cast<uint64_t>(places);
  if (call.node.function->name == ">>") return std::to_string(call.Integer(0) >> places);
  auto product = Calculate(call.node.type, Arithmetic::kMultiply, call[0], std::to_string(factor));
  return product.ok() ? StatusOr<Value>(*std::move(product)) : LeftToPostgres(call);
}

constexpr auto kNumberFunctions = std::to_array<Function>({
    {"#", 2, OnBits, Bitwise<std::bit_xor<>>},
    {"&", 2, OnBits, Bitwise<std::bit_and<>>},
    {"<<", 2, OnBits, Shift},
    {">>", 2, OnBits, Shift},
    {"^", 2, OnDoubles, Power},
    {"|", 2, OnBits, Bitwise<std::bit_or<>>},
    {"abs", 1, OnNumber, Abs, Function::kIsSure},
    {"ceil", 1, OnFraction, Round<Towards::kAbove>},
    {"ceiling", 1, OnFraction, Round<Towards::kAbove>},
    {"floor", 1, OnFraction, Round<Towards::kBelow>},
    {"gen_random_uuid", 0, AsRandomUuid},
    {"mod", 2, AsRemainder},
    {"num_nonnulls", kAnyNumber, AsCountOfValues},
    {"num_nulls", kAnyNumber, AsCountOfNulls},
    {"pow", 2, OnDoubles, Power},
    {"power", 2, OnDoubles, Power},
    {"round", 1, OnFraction, Round<Towards::kNearest>},
    {"round", 2, Typed<kNumeric, kNumeric, kInteger>, Round<Towards::kNearest>},
    {"sign", 1, OnFraction, Sign},
    {"sqrt", 1, OnDoubles, SquareRoot},
    {"trunc", 1, OnFraction, Round<Towards::kZero>},
    {"trunc", 2, Typed<kNumeric, kNumeric, kInteger>, Round<Towards::kZero>},
    {"uuid_generate_v4", 0, AsRandomUuid},
});

}  // namespace

std::span<const Function> FunctionsOfNumbers() { return kNumberFunctions; }

}  // namespace cellsync
