#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>

#include "core/sql/functions.h"
#include "core/values/array.h"
#include "core/values/json.h"
#include "core/values/printing.h"

namespace cellsync {
namespace {

using Compiled = StatusOr<Expression>;
using enum Kind;

bool IsUsable(const Type& array) { return array.array && !array.IsOpaque() && array.kind != kJson; }

// A second argument is the dimension.
Compiled OnArray(Expression call) {
  const bool has_other_dimension = call.operands.size() > 1 && call.operands[1].constant != "1";
  if (!call.operands[0].type.array || has_other_dimension) return Unsupported(call);
  return Giving({.kind = kInteger}, std::move(call));
}

// Before version 14, PostgreSQL casts neither argument.
Status Match(const Type& type, Expression& argument) {
  if (!argument.untyped && !IsSameType(type, argument.type))
    return Invalid("expected {}, not {}", type.Name(), argument.type.Name());
  ASSIGN_OR_RETURN(argument, CastTo(type, std::move(argument)));
  return OkStatus();
}

Compiled OnElement(Expression call) {
  const Type type = call.operands[0].type.Unlimited();
  if (!IsUsable(type) || (call.function->name == "||" && call.operands[1].untyped))
    return Unsupported(call);
  RETURN_IF_ERROR(Match(type.Element(), call.operands[1]));
  return Giving(call.function->name == "array_position" ? Type{.kind = kInteger} : type,
                std::move(call));
}

template <bool kIsTest>
Compiled OnTwoArrays(Expression call) {
  const Type type = call.operands[call.operands[0].untyped ? 1 : 0].type.Unlimited();
  if (!IsUsable(type)) return Unsupported(call);
  for (Expression& argument : call.operands) RETURN_IF_ERROR(Match(type, argument));
  return Giving(kIsTest ? Type{.kind = kBoolean} : type, std::move(call));
}

// With a third argument, it gives the array with that element.
Compiled OnSubscript(Expression call) {
  const Type type = call.operands[0].type;
  if (!IsUsable(type)) return Unsupported(call);
  ASSIGN_OR_RETURN(call.operands[1], AssignedTo({.kind = kInteger}, std::move(call.operands[1])));
  if (call.operands.size() == 2) return Giving(type.Element(), std::move(call));
  ASSIGN_OR_RETURN(call.operands[2], AssignedTo(type.Element(), std::move(call.operands[2])));
  return Giving(type, std::move(call));
}

Compiled OnTextToSplit(Expression call) {
  ASSIGN_OR_RETURN(call, (Typed<kText, kText, kText>(std::move(call))));
  return Giving({.kind = kText, .array = true}, std::move(call));
}

Compiled OnArrayToJoin(Expression call) {
  if (!IsUsable(call.operands[0].type)) return Unsupported(call);
  ASSIGN_OR_RETURN(call.operands[1], Widened({.kind = kText}, std::move(call.operands[1])));
  return Giving({.kind = kText}, std::move(call));
}

// NULL has none.
std::vector<Value> ElementsAt(const Call& call, size_t i) {
  return Elements(call.TypeOf(i), call.arguments[i].value_or("[]"));
}

// NULL is the same as NULL.
auto IsSameAs(const Call& call, const Value& wanted) {
  return [type = call.TypeOf(0).Element(), &wanted](const Value& element) {
    return element && wanted ? Compare(type, *element, *wanted) == 0 : !element && !wanted;
  };
}

StatusOr<Value> Cardinality(const Call& call) { return std::to_string(ElementsAt(call, 0).size()); }
StatusOr<Value> ArrayLength(const Call& call) {
  return call[0] == "[]" ? Value() : Cardinality(call);
}

StatusOr<Value> Append(const Call& call) {
  std::vector<Value> elements = ElementsAt(call, 0);
  elements.push_back(call.arguments[1]);
  return ArrayOf(call.node.type, elements);
}

StatusOr<Value> Join(const Call& call) {
  if (!call.arguments[0] && !call.arguments[1]) return Value();
  std::vector<Value> elements = ElementsAt(call, 0);
  std::ranges::move(ElementsAt(call, 1), std::back_inserter(elements));
  return ArrayOf(call.node.type, elements);
}

StatusOr<Value> Remove(const Call& call) {
  if (!call.arguments[0]) return Value();
  std::vector<Value> elements = ElementsAt(call, 0);
  std::erase_if(elements, IsSameAs(call, call.arguments[1]));
  return ArrayOf(call.node.type, elements);
}

StatusOr<Value> ArrayPosition(const Call& call) {
  const std::vector<Value> elements = ElementsAt(call, 0);
  const auto found = std::ranges::find_if(elements, IsSameAs(call, call.arguments[1]));
  return found == elements.end() ? Value() : std::to_string(found - elements.begin() + 1);
}

// Whether the argument `kWhole` has all of the other's elements, or any.
template <size_t kWhole, bool kAll>
StatusOr<Value> Has(const Call& call) {
  std::vector<Value> whole = ElementsAt(call, kWhole);
  const auto precedes = std::bind_front(NullFirst, call.TypeOf(0).Element());
  if (call.TypeOf(0).Element().IsJson()) return LeftToPostgres(call);
  std::ranges::sort(whole, precedes);
  const auto is_there = [&](const Value& element) {
    return element && std::ranges::binary_search(whole, element, precedes);
  };
  const std::vector<Value> wanted = ElementsAt(call, 1 - kWhole);
  return Truth(kAll ? std::ranges::all_of(wanted, is_there)
                    : std::ranges::any_of(wanted, is_there));
}

StatusOr<Value> ElementAt(const Call& call) {
  const std::vector<Value> elements = ElementsAt(call, 0);
  const int64_t number = call.Integer(1);
  return number >= 1 && number <= std::ssize(elements) ? elements[number - 1] : Value();
}

// Any other place would leave a gap, or move the array's lower bound.
StatusOr<Value> WithElement(const Call& call) {
  std::vector<Value> elements = ElementsAt(call, 0);
  const int64_t number = call.arguments[1] ? call.Integer(1) : 0;
  if (number < 1 || number > std::ssize(elements) + 1) return LeftToPostgres(call);
  if (number > std::ssize(elements)) elements.emplace_back();
  elements[number - 1] = call.arguments[2];
  return ArrayOf(call.node.type, elements);
}

// With NULL as the separator, PostgreSQL gives each character.
StatusOr<Value> FromString(const Call& call) {
  if (!call.arguments[0]) return Value();
  if (!call.arguments[1]) return LeftToPostgres(call);
  std::vector<Value> parts;
  if (call[0].empty()) return ArrayOf(call.node.type, parts);
  if (call[1].empty()) return ArrayOf(call.node.type, {call[0]});
  for (const absl::string_view part : absl::StrSplit(call[0], call[1]))
    parts.emplace_back(std::string(part));
  return ArrayOf(call.node.type, parts);
}

StatusOr<Value> ToString(const Call& call) {
  Value joined;
  for (const Value& element : ElementsAt(call, 0)) {
    if (!element) continue;
    ASSIGN_OR_RETURN(const std::string text,
                     SessionText(call.TypeOf(0).Element(), *element, call.session));
    if (joined) {
      joined->append(call[1]).append(text);
    } else {
      joined = text;
    }
    if (joined->size() > kMaxValueBytes) return LeftToPostgres(call);
  }
  return joined.value_or("");
}

constexpr unsigned kTakesNulls = Function::kTakesNulls;

constexpr auto kArrayFunctions = std::to_array<Function>({
    {"&&", 2, OnTwoArrays<true>, Has<0, false>},
    {"<@", 2, OnTwoArrays<true>, Has<1, true>},
    {"@>", 2, OnTwoArrays<true>, Has<0, true>},
    {"[]", 2, OnSubscript, ElementAt},
    {"[]", 3, OnSubscript, WithElement, kTakesNulls},
    {"||", 2, OnElement, Append, kTakesNulls},
    {"||", 2, OnTwoArrays<false>, Join, kTakesNulls},
    {"array_append", 2, OnElement, Append, kTakesNulls},
    {"array_cat", 2, OnTwoArrays<false>, Join, kTakesNulls},
    {"array_length", 2, OnArray, ArrayLength, Function::kIsSure},
    {"array_position", 2, OnElement, ArrayPosition, kTakesNulls},
    {"array_remove", 2, OnElement, Remove, kTakesNulls},
    {"array_to_string", 2, OnArrayToJoin, ToString, Function::kUsesZone},
    {"array_upper", 2, OnArray, ArrayLength},
    {"cardinality", 1, OnArray, Cardinality, Function::kIsSure},
    {"string_to_array", 2, OnTextToSplit, FromString, kTakesNulls},
});

}  // namespace

std::span<const Function> FunctionsOfArrays() { return kArrayFunctions; }

}  // namespace cellsync
