// What sets each kind of value apart. Each is one row of the table in kinds.cpp.
#pragma once

#include "core/base/errors.h"
#include "core/values/datetime.h"
#include "core/values/type.h"

namespace cellsync {

// None of these takes an array.
struct KindRules {
  std::string_view in_catalog;  // Its name in pg_type.
  std::string_view in_sql;
  // Reads the input syntax, and gives the text that to_jsonb prints.
  StatusOr<std::string> (*parse)(const Type& type, std::string_view text) = nullptr;
  int (*compare)(const Type& type, std::string_view left, std::string_view right) = nullptr;
  // Its place in a sorted index. Null if the index orders it as text.
  double (*score)(const Type& type, std::string_view value) = nullptr;
  // One text for all values that are equal. Null if each has only one spelling.
  std::string (*key_text)(std::string_view value) = nullptr;
};

const KindRules& RulesOf(Kind kind);
std::optional<Kind> KindInCatalog(std::string_view name);

// Of a date, a time, a timestamp or an interval.
Micros MicrosOf(const Type& type, std::string_view value);

// As `compare` gives it: negative, zero or positive.
template <typename T>
int Order(const T& left, const T& right) {
  return static_cast<int>(left > right) - static_cast<int>(left < right);
}

}  // namespace cellsync
