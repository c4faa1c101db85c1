// Integers, numerics and floats.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/errors.h"
#include "core/values/type.h"

namespace cellsync {

enum class Arithmetic : char {
  kAdd = '+',
  kSubtract = '-',
  kMultiply = '*',
  kDivide = '/',
  kRemainder = '%',
};

StatusOr<std::string> ParseNumber(const Type& type, std::string_view text);
StatusOr<std::string> CastNumber(const Type& from, const Type& to, std::string_view value);
int CompareNumbers(const Type& type, std::string_view left, std::string_view right);

// Both operands are of `type`, and so is the result.
StatusOr<std::string> Calculate(const Type& type, Arithmetic operation, std::string_view left,
                                std::string_view right);

// Whether an integer type can hold it.
bool Fits(const Type& type, int64_t number);
// The type in which PostgreSQL compares and combines the two.
Type CommonNumberType(const Type& left, const Type& right);

// The nearest double.
double ToDouble(const Type& type, std::string_view value);

}  // namespace cellsync
