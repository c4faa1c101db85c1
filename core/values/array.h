// One-dimensional arrays. Their value is a JSON array; `type` is always the array's type.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/base/errors.h"
#include "core/values/row.h"

namespace cellsync {

std::vector<Value> Elements(const Type& type, std::string_view array);
std::string ArrayOf(const Type& type, const std::vector<Value>& elements);

// From and to PostgreSQL's own spelling: {1,"a b",NULL}.
StatusOr<std::string> ParseArrayLiteral(const Type& type, std::string_view literal);
std::string ArrayLiteral(const std::vector<Value>& elements);

// Builds such a literal one element at a time.
class ArrayLiteralBuilder {
 public:
  void Add(std::string_view element);
  void AddNullable(ValueView element);
  std::string Finish() &&;

 private:
  std::string text_;
};

}  // namespace cellsync
