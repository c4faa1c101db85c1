#include "core/routines/row_functions.h"

#include <algorithm>
#include <array>

#include "core/sql/typing.h"
#include "core/values/array.h"
#include "core/values/json.h"

namespace cellsync::routine {
namespace {

using Arguments = std::vector<Expression>;
using Texts = std::vector<std::string>;
using Described = StatusOr<std::vector<Column>>;
using enum Kind;

constexpr int64_t kLongestSeries = 100'000;

Status Refusal() { return Invalid("it is not supported for these arguments"); }

// Several arrays are read side by side.
Described OnArrays(Arguments& arguments) {
  std::vector<Column> columns;
  for (const Expression& argument : arguments) {
    if (!argument.type.array) return Refusal();
    columns.push_back({.name = arguments.size() > 1 ? "unnest" : "",
                       .type = argument.type.Element().Unlimited()});
  }
  return columns.empty() ? Described(Refusal()) : columns;
}

Described OnBounds(Arguments& arguments) {
  const auto is = [](Kind kind) {
    return [kind](const Expression& one) { return one.type.Is(kind); };
  };
  const bool are_integers = std::ranges::all_of(arguments, &Type::IsInteger, &Expression::type);
  if (arguments.size() < 2 || arguments.size() > 3 || !are_integers ||
      std::ranges::all_of(arguments, is(kSmallint)))
    return Refusal();
  std::vector<Column> columns(1);
  columns[0].type.kind = std::ranges::any_of(arguments, is(kBigint)) ? kBigint : kInteger;
  return columns;
}

template <Kind kValue, bool kHasKey>
Described OnJsonb(Arguments& arguments) {
  if (arguments.size() != 1) return Refusal();
  ASSIGN_OR_RETURN(arguments[0], Widened({.kind = kJsonb}, std::move(arguments[0])));
  std::vector<Column> columns(kHasKey ? 2 : 1);
  columns.front().name = "key";
  columns.back().name = "value";
  columns.back().type.kind = kValue;
  return columns;
}

StatusOr<Rows> Unnest(const RowCall& call, const Texts& arguments) {
  Rows rows;
  for (size_t column = 0; column < arguments.size(); ++column) {
    std::vector<Value> elements = Elements(call.arguments[column].type, arguments[column]);
    rows.resize(std::max(rows.size(), elements.size()), Row(arguments.size()));
    for (size_t i = 0; i < elements.size(); ++i) rows[i][column] = std::move(elements[i]);
  }
  return rows;
}

StatusOr<Rows> Series(const RowCall& /*call*/, const Texts& arguments) {
  const absl::int128 last = ToNumber(arguments[1]).value_or(0);
  const int64_t stride = arguments.size() > 2 ? ToNumber(arguments[2]).value_or(0) : 1;
  Rows rows;
  for (absl::int128 number = ToNumber(arguments[0]).value_or(0);
       stride > 0 ? number <= last : number >= last; number += stride) {
    if (std::ssize(rows) == kLongestSeries) return Unsure("the series is too long");
    rows.push_back({std::to_string(static_cast<int64_t>(number))});
  }
  return stride == 0 ? StatusOr<Rows>(Unsure("the series has no stride")) : rows;
}

template <Kind kValue, bool kHasKey>
StatusOr<Rows> Children(const RowCall& /*call*/, const Texts& arguments) {
  thread_local JsonParser parser;
  ASSIGN_OR_RETURN(const Json* json, parser.Parse(arguments[0]));
  if (kHasKey ? !json->IsObject() : !json->IsArray()) return Unsure("the jsonb has another shape");
  Rows rows;
  for (const Json& child : *json) {
    Row& row = rows.emplace_back();
    if (kHasKey) row.emplace_back(child.key);
    ASSIGN_OR_RETURN(row.emplace_back(), PrintJson(child, JsonStyle::kAsWritten));
    if (kValue == kText && child.IsString()) row.back() = child.text;
    if (kValue == kText && child.IsNull()) row.back().reset();
  }
  return rows;
}

constexpr auto kRowFunctions = std::to_array<RowFunction>({
    {"generate_series", OnBounds, Series},
    {"jsonb_array_elements", OnJsonb<kJsonb, false>, Children<kJsonb, false>},
    {"jsonb_array_elements_text", OnJsonb<kText, false>, Children<kText, false>},
    {"jsonb_each", OnJsonb<kJsonb, true>, Children<kJsonb, true>},
    {"jsonb_each_text", OnJsonb<kText, true>, Children<kText, true>},
    {"unnest", OnArrays, Unnest},
});

}  // namespace

const RowFunction* FindRowFunction(std::string_view name) {
  const auto* found = std::ranges::find(kRowFunctions, name, &RowFunction::name);
  return found != kRowFunctions.end() ? found : nullptr;
}

}  // namespace cellsync::routine
