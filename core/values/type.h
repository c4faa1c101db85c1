#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cellsync {

// A value is its text as `to_jsonb(value) #>> '{}'` prints it in UTC, or JSON for arrays and JSON
// columns. NULL is nullopt.
using Value = std::optional<std::string>;

enum class Kind : uint8_t {
  kSmallint,
  kInteger,
  kBigint,
  kNumeric,
  kReal,
  kDouble,
  kBoolean,
  kText,
  kVarchar,
  kChar,
  kUuid,
  kBytea,
  kDate,
  kTime,
  kTimestamp,
  kTimestamptz,
  kInterval,
  kInet,
  kJson,
  kJsonb,
  kEnum,
  // Any other type, whose values cellsync holds but never reads. to_jsonb gives a string for the
  // first, and for the second any JSON, which is then the value's text.
  kOpaque,
  kStructured,
};

struct Type {
  Kind kind = Kind::kText;
  bool array = false;
  // Characters of text, digits of a numeric, or digits after a time's seconds. -1: no limit.
  int precision = -1;
  int scale = 0;
  std::shared_ptr<const std::vector<std::string>> labels{};

  bool IsInteger() const { return !array && kind <= Kind::kBigint; }
  bool IsExact() const { return !array && kind <= Kind::kNumeric; }
  bool IsNumber() const { return !array && kind <= Kind::kDouble; }
  bool IsFloat() const { return IsNumber() && !IsExact(); }
  bool IsText() const { return !array && kind >= Kind::kText && kind <= Kind::kChar; }
  bool IsTimestamp() const {
    return !array && (kind == Kind::kTimestamp || kind == Kind::kTimestamptz);
  }
  // A date or a timestamp.
  bool IsMoment() const { return IsTimestamp() || Is(Kind::kDate); }
  bool IsJson() const { return Is(Kind::kJson) || Is(Kind::kJsonb); }
  bool IsOpaque() const { return kind >= Kind::kOpaque; }
  bool Is(Kind scalar) const { return !array && kind == scalar; }

  Type Element() const;
  // Without length or precision: the type that SQL gives a literal beside a column.
  Type Unlimited() const;
  std::string Name() const;
};

// A built-in type from its name in pg_type and its modifier. Nullopt if cellsync lacks it.
std::optional<Type> BuiltinType(std::string_view name, int modifier = -1);

}  // namespace cellsync
