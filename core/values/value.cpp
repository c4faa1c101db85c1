#include "core/values/value.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/values/array.h"
#include "core/values/decimal.h"
#include "core/values/kinds.h"
#include "core/values/number.h"
#include "core/values/sqlstate.h"

namespace cellsync {
namespace {

// JSON has one kind of number, and Lua and pandas write whole ones as 100.0 or 1e3.
StatusOr<std::string> ParseJsonInteger(const Type& type, std::string_view token) {
  auto plain = ParseNumber(type, token);
  if (plain.ok()) return plain;
  const auto number = Decimal::Respell(token);
  if (!number) return plain;
  const std::vector<std::string_view> parts = Split(*number, '.');
  const bool is_whole =
      parts.size() == 1 || parts[1].find_first_not_of('0') == std::string_view::npos;
  return is_whole ? ParseNumber(type, parts[0]) : plain;
}

StatusOr<Value> ParseJsonArray(const Type& type, const Json& json) {
  const Type element_type = type.Element();
  std::vector<Value> elements;
  size_t bytes = 0;
  for (const Json& element : json) {
    ASSIGN_OR_RETURN(Value value, ParseJson(element_type, element));
    bytes += value ? value->size() : 0;
    RETURN_IF_ERROR(CheckValueSize(bytes));
    elements.push_back(std::move(value));
  }
  return ArrayOf(type, elements);
}

}  // namespace

StatusOr<std::string> ParseText(const Type& type, std::string_view text) {
  if (text.find('\0') != std::string_view::npos)
    return WithSqlstate(sqlstate::kNulInText, Invalid("text cannot hold \\u0000"));
  if (type.array) return ParseArrayLiteral(type, text);
  return RulesOf(type.kind).parse(type, text);
}

StatusOr<Value> ParseJson(const Type& type, const Json& json) {
  if (json.IsNull()) return Value();
  if (type.Is(Kind::kStructured)) return PrintJson(json, JsonStyle::kJsonb);
  if (type.IsJson()) {
    // Redis holds the jsonb form of both, so a `json` must have one too.
    ASSIGN_OR_RETURN(std::string jsonb, PrintJson(json, JsonStyle::kJsonb));
    if (type.kind == Kind::kJsonb) return jsonb;
    return PrintJson(json, JsonStyle::kAsWritten);
  }
  if (type.array && json.IsArray()) return ParseJsonArray(type, json);
  if (!json.IsScalar()) {
    return Invalid("{} is not a valid {}", json.IsArray() ? "an array" : "an object", type.Name());
  }
  if (type.IsInteger() && json.shape == Json::Shape::kNumber)
    return ParseJsonInteger(type, json.text);
  return ParseText(type, json.text);
}

void AppendJson(std::string& out, const Type& type, ValueView value) {
  if (!value) {
    out += "null";
  } else if (type.Is(Kind::kJson)) {
    out += FieldText(type, *value);
  } else if (type.array && type.Element().IsJson()) {
    out += ReprintJson(*value, JsonStyle::kJsonb).value_or(std::string(*value));
  } else if (type.array || type.kind == Kind::kJsonb || type.kind == Kind::kStructured ||
             type.kind == Kind::kBoolean ||
             (type.IsNumber() && *value != "NaN" && !value->ends_with("Infinity"))) {
    out += *value;
  } else {
    AppendJsonString(out, *value);
  }
}

void AppendStoredJson(std::string& out, const Type& type, ValueView value) {
  if (value && type.array) {
    out += *value;
    return;
  }
  const size_t start = out.size();
  AppendJson(out, type, value);
  if (value && std::string_view(out).substr(start) == "null") out += ' ';
}

Value FromStoredJson(const Type& type, const Json& json) {
  if (json.IsNull()) return type.IsJson() && json.spaced ? Value("null") : std::nullopt;
  if (type.array && type.Element().IsJson() && json.IsArray()) {
    std::vector<Value> elements;
    for (const Json& element : json) elements.push_back(FromStoredJson(type.Element(), element));
    return ArrayOf(type, elements);
  }
  if (json.IsScalar() && !type.IsJson() && !type.Is(Kind::kStructured))
    return std::string(json.text);
  return PrintJson(json, JsonStyle::kAsWritten).value_or("null");
}

std::string SqlText(const Type& type, std::string_view value) {
  return type.array ? ArrayLiteral(Elements(type, value)) : std::string(value);
}

std::string FieldText(const Type& type, std::string_view value) {
  if (!type.Is(Kind::kJson)) return std::string(value);
  return ReprintJson(value, JsonStyle::kJsonb).value_or(std::string(value));
}

bool KeyTextIsValue(const Type& type) {
  const bool limit_fixes_spelling = type.kind == Kind::kNumeric || type.kind == Kind::kChar;
  return RulesOf(type.kind).key_text == nullptr || (limit_fixes_spelling && type.precision >= 0);
}

std::string KeyText(const Type& type, std::string_view value) {
  if (KeyTextIsValue(type)) return std::string(value);
  if (type.array) {
    std::vector<Value> elements = Elements(type, value);
    for (Value& element : elements) {
      if (element) element = KeyText(type.Element(), *element);
    }
    return ArrayOf(type, elements);
  }
  return RulesOf(type.kind).key_text(value);
}

}  // namespace cellsync
