#include "core/values/decimal.h"

#include <algorithm>
#include <utility>

#include "core/base/errors.h"
#include "core/base/text.h"

namespace cellsync {
namespace {

constexpr int kMaxWholeDigits = 131072;
constexpr int kMaxScale = 16383;

mpz_class PowerOfTen(int64_t exponent) {
  mpz_class power;
  mpz_ui_pow_ui(power.get_mpz_t(), 10, static_cast<uint64_t>(exponent));
  return power;
}

mpz_class RoundedQuotient(const mpz_class& dividend, const mpz_class& divisor) {
  const mpz_class size = (2 * abs(dividend) + abs(divisor)) / (2 * abs(divisor));
  return sgn(dividend) * sgn(divisor) * size;
}

bool TakeMinus(std::string_view& text) {
  const bool minus = text.starts_with('-');
  if (minus || text.starts_with('+')) text.remove_prefix(1);
  return minus;
}

std::string_view TakeDigits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

// A finite number as it was written: `digits`, without leading zeros, over 10 to the `scale`.
struct Written {
  bool minus = false;
  std::string digits;
  int scale = 0;
};

std::string WithPoint(Written number) {
  std::string& text = number.digits;
  if (number.scale < 0) text.append(static_cast<size_t>(-number.scale), '0');
  const auto scale = static_cast<size_t>(std::max(number.scale, 0));
  if (text.size() <= scale) text.insert(0, scale + 1 - text.size(), '0');
  if (scale > 0) text.insert(text.size() - scale, 1, '.');
  return number.minus ? "-" + text : std::move(text);
}

std::optional<Written> ReadFinite(std::string_view text) {
  const bool minus = TakeMinus(text);
  std::string digits(TakeDigits(text));
  int64_t scale = 0;
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    const std::string_view fraction = TakeDigits(text);
    digits += fraction;
    scale = std::ssize(fraction);
  }
  if (text.starts_with('e') || text.starts_with('E')) {
    text.remove_prefix(1);
    const bool small = TakeMinus(text);
    const auto exponent = ToNumber<int32_t>(TakeDigits(text));
    if (!exponent) return std::nullopt;
    scale += small ? *exponent : -*exponent;
  }
  if (digits.empty() || !text.empty() || scale > kMaxScale) return std::nullopt;
  digits.erase(0, digits.find_first_not_of('0'));
  if (digits.empty())
    return Written{.digits = "0", .scale = static_cast<int>(std::max<int64_t>(scale, 0))};
  if (std::ssize(digits) - scale > kMaxWholeDigits) return std::nullopt;
  return Written{.minus = minus, .digits = std::move(digits), .scale = static_cast<int>(scale)};
}

}  // namespace

std::optional<Decimal> Decimal::Parse(std::string_view text) {
  if (const auto written = ReadFinite(Trim(text))) {
    mpz_class digits(written->digits, 10);
    if (written->minus) digits = -digits;
    if (written->scale < 0) digits *= PowerOfTen(-written->scale);
    return Decimal(std::move(digits), std::max(written->scale, 0));
  }
  const std::string lower = AsciiLower(Trim(text));
  text = lower;
  if (text == "nan") return Decimal(Class::kNan);
  const bool minus = TakeMinus(text);
  if (text == "infinity" || text == "inf") return InfinityOfSign(minus ? -1 : 1);
  return std::nullopt;
}

std::optional<std::string> Decimal::Respell(std::string_view text) {
  if (auto written = ReadFinite(Trim(text))) return WithPoint(*std::move(written));
  const auto special = Parse(text);
  return special ? std::optional(special->Text()) : std::nullopt;
}

// Text that was damaged in a store reads as NaN, which the flush then refuses to match.
Decimal Decimal::Of(std::string_view text) { return Parse(text).value_or(Decimal(Class::kNan)); }

std::string Decimal::Text() const {
  if (IsNan()) return "NaN";
  if (!IsFinite()) return Sign() < 0 ? "-Infinity" : "Infinity";
  return WithPoint(
      {.minus = Sign() < 0, .digits = mpz_class(abs(digits_)).get_str(), .scale = scale_});
}

bool Decimal::IsBelowPower(int exponent) const {
  if (!IsFinite()) return false;
  return IsZero() || (exponent + scale_ > 0 && abs(digits_) < PowerOfTen(exponent + scale_));
}

bool Decimal::FitsNumeric() const {
  const auto most_digits = static_cast<int64_t>(mpz_sizeinbase(digits_.get_mpz_t(), 10));
  return most_digits - scale_ <= kMaxWholeDigits || IsBelowPower(kMaxWholeDigits);
}

Decimal Decimal::Rounded(int scale) const {
  if (!IsFinite()) return *this;
  if (scale >= scale_) return {DigitsAt(scale), scale};
  const bool vanishes =
      static_cast<int64_t>(mpz_sizeinbase(digits_.get_mpz_t(), 10)) < scale_ - scale;
  const mpz_class rounded =
      vanishes ? mpz_class() : RoundedQuotient(digits_, PowerOfTen(scale_ - scale));
  return scale >= 0 ? Decimal(rounded, scale) : Decimal(rounded * PowerOfTen(-scale), 0);
}

Decimal Decimal::WithoutTrailingZeros() const {
  if (!IsFinite()) return *this;
  if (IsZero()) return {};
  mpz_class rest;
  const auto zeros = mpz_remove(rest.get_mpz_t(), digits_.get_mpz_t(), mpz_class(10).get_mpz_t());
  return Rounded(std::max(0, scale_ - static_cast<int>(zeros)));
}

int Decimal::Compare(const Decimal& other) const {
  if (!IsFinite() || !other.IsFinite()) {
    return static_cast<int>(class_) - static_cast<int>(other.class_);
  }
  const int scale = std::max(scale_, other.scale_);
  return cmp(DigitsAt(scale), other.DigitsAt(scale));
}

Decimal Decimal::operator-() const {
  return IsFinite() ? Decimal(-digits_, scale_) : InfinityOfSign(-Sign());
}

Decimal Decimal::operator+(const Decimal& other) const {
  if (!IsFinite() && !other.IsFinite() && class_ != other.class_) return Decimal(Class::kNan);
  if (!IsFinite()) return *this;
  if (!other.IsFinite()) return other;
  const int scale = std::max(scale_, other.scale_);
  return {DigitsAt(scale) + other.DigitsAt(scale), scale};
}

Decimal Decimal::operator*(const Decimal& other) const {
  if (!IsFinite() || !other.IsFinite()) return InfinityOfSign(Sign() * other.Sign());
  const Decimal product(digits_ * other.digits_, scale_ + other.scale_);
  return product.Rounded(std::min(product.scale_, kMaxScale));
}

Decimal Decimal::operator/(const Decimal& divisor) const {
  if (divisor.IsNan()) return divisor;
  if (!IsFinite()) return InfinityOfSign(divisor.IsFinite() ? Sign() * divisor.Sign() : 0);
  if (!divisor.IsFinite()) return {};
  const int scale = QuotientScale(divisor);
  return {RoundedQuotient(digits_ * PowerOfTen(scale + divisor.scale_),
                          divisor.digits_ * PowerOfTen(scale_)),
          scale};
}

Decimal Decimal::operator%(const Decimal& divisor) const {
  if (!IsFinite() || divisor.IsNan()) return Decimal(Class::kNan);
  if (!divisor.IsFinite()) return *this;
  const int scale = std::max(scale_, divisor.scale_);
  return {DigitsAt(scale) % divisor.DigitsAt(scale), scale};
}

Decimal Decimal::InfinityOfSign(int sign) {
  if (sign == 0) return Decimal(Class::kNan);
  return Decimal(sign < 0 ? Class::kMinusInfinity : Class::kInfinity);
}

int Decimal::Sign() const {
  if (IsFinite() || IsNan()) return sgn(digits_);
  return class_ == Class::kInfinity ? 1 : -1;
}

mpz_class Decimal::DigitsAt(int scale) const { return digits_ * PowerOfTen(scale - scale_); }

// PostgreSQL keeps 16 significant digits, judged from the operands' leading base-10,000 digits.
int Decimal::QuotientScale(const Decimal& divisor) const {
  const auto leading = [](const Decimal& number) -> std::pair<int, int> {
    if (number.IsZero()) return {0, 0};
    const int groups = (number.scale_ + 3) / 4;
    const std::string text = mpz_class(abs(number.DigitsAt(groups * 4))).get_str();
    const size_t below = (text.size() - 1) / 4;
    return {static_cast<int>(below) - groups, std::stoi(text.substr(0, text.size() - (below * 4)))};
  };
  const auto [weight, digit] = leading(*this);
  const auto [divisor_weight, divisor_digit] = leading(divisor);
  const int quotient_weight = weight - divisor_weight - (digit <= divisor_digit ? 1 : 0);
  return std::min(std::max({16 - (quotient_weight * 4), scale_, divisor.scale_}), 1000);
}

}  // namespace cellsync
