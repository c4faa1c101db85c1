// The built-in SQL functions that cellsync can evaluate. Each is one row in the table of its
// family, in one of the files functions_of_*.cpp.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/base/text.h"
#include "core/sql/typing.h"

namespace cellsync {

constexpr size_t kAnyNumber = SIZE_MAX;

struct Call {
  const Expression& node;
  std::span<const Value> arguments;
  const SessionRules& session;

  // For an argument that is not NULL.
  const std::string& operator[](size_t i) const { return *arguments[i]; }
  int64_t Integer(size_t i) const { return ToNumber((*this)[i]).value_or(0); }
  const Type& TypeOf(size_t i) const { return node.operands[i].type; }
  size_t Size() const { return arguments.size(); }
};

// An operator such as `->>` is a function of that name. Of those with one name, the first that
// takes the arguments is called.
struct Function {
  enum Trait : uint8_t {
    kIsSure = 1,      // It has PostgreSQL's answer for all arguments. Others may give Unsure.
    kTakesNulls = 2,  // Otherwise the result is NULL if an argument is.
    kUsesZone = 4,    // For an argument with a time zone.
  };

  std::string_view name;
  size_t arguments = 0;  // Or kAnyNumber.
  // Takes a call of this function with its arguments as they were written. Gives it its type and
  // their casts, or puts another expression in its place, or refuses it.
  StatusOr<Expression> (*compile)(Expression call) = nullptr;
  // Null if `compile` never leaves a call.
  StatusOr<Value> (*evaluate)(const Call& call) = nullptr;
  unsigned traits = 0;

  bool Has(Trait trait) const { return (traits & trait) != 0; }
};

StatusOr<Expression> Calling(std::string_view name, std::vector<Expression> arguments);
bool IsOperator(std::string_view name);
bool IsCallOf(const Expression& expression, std::string_view name);

// An explicit cast. Unlike CastTo, it also goes by way of text.
StatusOr<Expression> Converted(const Type& type, Expression expression);

// The rest is for the families.

std::span<const Function> FunctionsOfNumbers();
std::span<const Function> FunctionsOfText();
std::span<const Function> FunctionsOfTimes();
std::span<const Function> FunctionsOfJson();
std::span<const Function> FunctionsOfArrays();

Status Unsupported(const Expression& call);
// For arguments that PostgreSQL refuses, or whose result is in doubt.
Status LeftToPostgres(const Call& call);
Expression Giving(Type type, Expression call);
inline Value Truth(bool truth) { return truth ? "true" : "false"; }
// Unsure unless it is finite.
StatusOr<Value> DoubleValue(double number);

StatusOr<Expression> WithSignature(Kind result, std::initializer_list<Kind> parameters,
                                   Expression call);
// A `compile` for a function with these types. A shorter call has the first of them.
template <Kind kResult, Kind... kParameters>
StatusOr<Expression> Typed(Expression call) {
  return WithSignature(kResult, {kParameters...}, std::move(call));
}

}  // namespace cellsync
