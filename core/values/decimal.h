#pragma once

#include <gmpxx.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cellsync {

// PostgreSQL's numeric: exact, with a display scale, NaN and the infinities.
class Decimal {
 public:
  Decimal() = default;

  // Nullopt if `text` is no number, or has more digits than a numeric holds.
  static std::optional<Decimal> Parse(std::string_view text);
  // Parse(text)->Text(), without the cost of going through binary.
  static std::optional<std::string> Respell(std::string_view text);
  // For text that is known to be a number.
  static Decimal Of(std::string_view text);

  std::string Text() const;
  bool IsFinite() const { return class_ == Class::kFinite; }
  bool IsNan() const { return class_ == Class::kNan; }
  bool IsZero() const { return IsFinite() && digits_ == 0; }
  // Whether the absolute value is below 10 to the power of `exponent`.
  bool IsBelowPower(int exponent) const;
  bool FitsNumeric() const;

  // Halves go away from zero.
  Decimal Rounded(int scale) const;
  Decimal WithoutTrailingZeros() const;
  int Compare(const Decimal& other) const;

  Decimal operator-() const;
  Decimal operator+(const Decimal& other) const;
  Decimal operator*(const Decimal& other) const;
  // The divisor is not zero.
  Decimal operator/(const Decimal& divisor) const;
  Decimal operator%(const Decimal& divisor) const;

 private:
  // In sort order.
  enum class Class : uint8_t { kMinusInfinity, kFinite, kInfinity, kNan };

  explicit Decimal(Class special) : class_(special) {}
  Decimal(mpz_class digits, int scale) : digits_(std::move(digits)), scale_(scale) {}

  static Decimal InfinityOfSign(int sign);
  int Sign() const;
  mpz_class DigitsAt(int scale) const;
  int QuotientScale(const Decimal& divisor) const;

  Class class_ = Class::kFinite;
  mpz_class digits_;
  int scale_ = 0;
};

}  // namespace cellsync
