#include "core/values/number.h"

#include <absl/numeric/int128.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <utility>

#include "core/base/text.h"
#include "core/values/decimal.h"
#include "core/values/kinds.h"
#include "core/values/sqlstate.h"

namespace cellsync {
namespace {

Status OutOfRange(const Type& type) {
  return WithSqlstate(sqlstate::kOutOfRange, Invalid("out of range for {}", type.Name()));
}

Status NotA(const Type& type, std::string_view text) {
  const std::string small = WithSmallNumbers(text);
  if (small != text && ParseNumber(type.Unlimited(), small).ok()) return OutOfRange(type);
  return Invalid("{} is not a valid {}", Quoted(text), type.Name());
}

StatusOr<std::string> IntegerText(const Type& type, absl::int128 number) {
  if (number != static_cast<int64_t>(number) || !Fits(type, static_cast<int64_t>(number)))
    return OutOfRange(type);
  return fmt::format_int(static_cast<int64_t>(number)).str();
}

StatusOr<std::string> NumericText(const Type& type, const Decimal& number) {
  if (!number.FitsNumeric()) return OutOfRange(type);
  if (type.precision < 0 || number.IsNan()) return number.Text();
  const Decimal rounded = number.Rounded(type.scale);
  if (!rounded.IsBelowPower(type.precision - type.scale)) return OutOfRange(type);
  return rounded.Text();
}

// PostgreSQL prints the fewest digits that lie strictly between the halfway points to a float's
// neighbours. The standard's shortest form may lie on one, but only for numbers past the mantissa.
template <typename Float>
std::string FloatText(Float number) {
  if (std::isnan(number)) return "NaN";
  Decimal printed = Decimal::Of(fmt::format("{}", number));
  const Float size = std::abs(number);
  if (size < std::ldexp(Float{1}, std::numeric_limits<Float>::digits) ||
      size >= std::numeric_limits<Float>::max()) {
    return printed.Text();
  }
  const mpz_class exact(size);
  const mpz_class below = exact + mpz_class(std::nextafter(size, Float{0}));
  const mpz_class above = exact + mpz_class(std::nextafter(size, 2 * size));
  const auto inside = [&] {
    const mpz_class twice = 2 * abs(mpz_class(printed.Text(), 10));
    return below < twice && twice < above;
  };
  for (int digits = 0; !inside(); ++digits) {
    printed = Decimal::Of(fmt::format("{:.{}e}", static_cast<double>(number), digits)).Rounded(0);
  }
  return printed.Text();
}

std::string_view WithoutPlus(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return text;
}

template <typename Float>
StatusOr<std::string> ParseFloat(const Type& type, std::string_view text) {
  const auto number = ToNumber<Float>(WithoutPlus(Trim(text)));
  if (!number) return NotA(type, text);
  return FloatText(*number);
}

template <typename Number>
Number Apply(Arithmetic operation, const Number& left, const Number& right) {
  switch (operation) {
    case Arithmetic::kAdd: return left + right;
    case Arithmetic::kSubtract: return left + -right;
    case Arithmetic::kMultiply: return left * right;
    case Arithmetic::kDivide: return left / right;
    case Arithmetic::kRemainder: break;
  }
  if constexpr (std::is_floating_point_v<Number>) {
    return std::fmod(left, right);
  } else {
    return left % right;
  }
}

template <typename Float>
StatusOr<std::string> CalculateFloat(const Type& type, Arithmetic operation, double left,
                                     double right) {
  const auto result = Apply<Float>(operation, static_cast<Float>(left), static_cast<Float>(right));
  const bool finite = std::isfinite(left) && std::isfinite(right);
  const bool scales = operation == Arithmetic::kMultiply || operation == Arithmetic::kDivide;
  const bool vanished = scales && result == 0 && left != 0 && right != 0;
  if (finite && (std::isinf(result) || vanished)) return OutOfRange(type);
  return FloatText(result);
}

StatusOr<std::string> CastFloat(const Type& from, const Type& to, double number) {
  if (to.kind == Kind::kDouble) return FloatText(number);
  if (to.kind == Kind::kReal) {
    const auto narrow = static_cast<float>(number);
    if (std::isinf(narrow) != std::isinf(number) || (narrow == 0) != (number == 0)) {
      return OutOfRange(to);
    }
    return FloatText(narrow);
  }
  if (to.IsInteger()) return ParseNumber(to, fmt::format("{:.0f}", std::nearbyint(number)));
  return ParseNumber(to, fmt::format("{:.{}g}", number, from.kind == Kind::kReal ? 6 : 15));
}

}  // namespace

bool Fits(const Type& type, int64_t number) {
  if (type.kind == Kind::kSmallint) return std::in_range<int16_t>(number);
  return type.kind != Kind::kInteger || std::in_range<int32_t>(number);
}

StatusOr<std::string> ParseNumber(const Type& type, std::string_view text) {
  if (type.kind == Kind::kReal) return ParseFloat<float>(type, text);
  if (type.kind == Kind::kDouble) return ParseFloat<double>(type, text);
  if (type.IsInteger()) {
    const auto number = ToNumber(WithoutPlus(Trim(text)));
    if (!number) return NotA(type, text);
    return IntegerText(type, *number);
  }
  if (type.precision < 0) {
    auto respelt = Decimal::Respell(text);
    if (!respelt) return NotA(type, text);
    return *std::move(respelt);
  }
  const auto number = Decimal::Parse(text);
  if (!number) return NotA(type, text);
  return NumericText(type, *number);
}

StatusOr<std::string> CastNumber(const Type& from, const Type& to, std::string_view value) {
  if (from.IsFloat()) return CastFloat(from, to, ToDouble(from, value));
  if (from.kind == Kind::kNumeric && to.IsInteger()) {
    return ParseNumber(to, Decimal::Of(value).Rounded(0).Text());
  }
  return ParseNumber(to, value);
}

int CompareNumbers(const Type& type, std::string_view left, std::string_view right) {
  if (type.IsInteger()) return Order(ToNumber(left).value_or(0), ToNumber(right).value_or(0));
  // A float's shortest digits sort as the float does.
  return Decimal::Of(left).Compare(Decimal::Of(right));
}

StatusOr<std::string> Calculate(const Type& type, Arithmetic operation, std::string_view left,
                                std::string_view right) {
  const bool divides = operation == Arithmetic::kDivide || operation == Arithmetic::kRemainder;
  if (divides && left != "NaN" && Decimal::Of(right).IsZero())
    return WithSqlstate(sqlstate::kDivisionByZero, Invalid("division by zero"));
  if (type.IsInteger()) {
    const auto a = ToNumber(left);
    const auto b = ToNumber(right);
    if (!a || !b) return NotA(type, a ? right : left);
    return IntegerText(type, Apply<absl::int128>(operation, *a, *b));
  }
  if (type.kind == Kind::kNumeric) {
    return NumericText(type, Apply(operation, Decimal::Of(left), Decimal::Of(right)));
  }
  const double a = ToDouble(type, left);
  const double b = ToDouble(type, right);
  return type.kind == Kind::kReal ? CalculateFloat<float>(type, operation, a, b)
                                  : CalculateFloat<double>(type, operation, a, b);
}

Type CommonNumberType(const Type& left, const Type& right) {
  if (left.kind != right.kind && (left.IsFloat() || right.IsFloat()))
    return {.kind = Kind::kDouble};
  return {.kind = std::max(left.kind, right.kind)};
}

double ToDouble(const Type& type, std::string_view value) {
  if (type.kind == Kind::kReal) return ToNumber<float>(value).value_or(0);
  double number = 0;
  return absl::SimpleAtod(AbslView(value), &number) ? number : 0;
}

}  // namespace cellsync
