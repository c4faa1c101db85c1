#include "core/values/value.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <re2/re2.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/values/array.h"
#include "core/values/datetime.h"
#include "core/values/decimal.h"
#include "core/values/inet.h"
#include "core/values/interval.h"
#include "core/values/number.h"

namespace cellsync {
namespace {

StatusOr<std::string> ParseBoolean(std::string_view text) {
  const std::string word = AsciiLower(Trim(text));
  const auto begins = [&](std::string_view whole) {
    return !word.empty() && whole.starts_with(word);
  };
  if (begins("true") || begins("yes") || word == "on" || word == "1") return "true";
  if (begins("false") || begins("no") || word == "of" || word == "off" || word == "0")
    return "false";
  return Invalid("{} is not a valid boolean", Quoted(text));
}

// Spaces past the limit are dropped; anything else past it is an error.
StatusOr<std::string> ParseString(const Type& type, std::string_view text) {
  if (type.precision < 0) return std::string(text);
  const auto limit = static_cast<size_t>(type.precision);
  std::string kept(text.substr(0, CharacterBytes(text, limit)));
  if (text.find_first_not_of(' ', kept.size()) != std::string_view::npos) {
    return Invalid("{} is too long for {}", Quoted(text), type.Name());
  }
  if (type.kind == Kind::kChar) kept.append(limit - CharacterCount(kept), ' ');
  return kept;
}

StatusOr<std::string> ParseUuid(std::string_view text) {
  static const RE2 kUuid("(?:[0-9a-f]{4}-?){7}[0-9a-f]{4}");
  const bool braced = text.starts_with('{') && text.ends_with('}');
  std::string uuid = AsciiLower(braced ? text.substr(1, text.size() - 2) : text);
  if (!RE2::FullMatch(uuid, kUuid)) return Invalid("{} is not a valid uuid", Quoted(text));
  std::erase(uuid, '-');
  for (const size_t dash : {20U, 16U, 12U, 8U}) uuid.insert(dash, 1, '-');
  return uuid;
}

StatusOr<std::string> ParseBytea(std::string_view text) {
  static const RE2 kHex(R"(\\x(?:[ \t\r\n]|[0-9a-fA-F]{2})*)");
  static const RE2 kEscaped(R"((?:[^\\]|\\\\|\\[0-3][0-7][0-7])*)");
  std::string input(text);
  if (RE2::FullMatch(input, kHex)) {
    std::erase_if(input, absl::ascii_isspace);
    return AsciiLower(input);
  }
  std::string bytes;
  if (!RE2::FullMatch(input, kEscaped) || !absl::CUnescape(input, &bytes)) {
    return Invalid("{} is not a valid bytea", Quoted(text));
  }
  return "\\x" + absl::BytesToHexString(bytes);
}

StatusOr<std::string> ParseLabel(const Type& type, std::string_view text) {
  if (std::ranges::count(*type.labels, text) > 0) return std::string(text);
  return Invalid("{} is not a label of the enum{}", Quoted(text), Suggestion(text, *type.labels));
}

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
  if (text.find('\0') != std::string_view::npos) return Invalid("text cannot hold \\u0000");
  if (type.array) return ParseArrayLiteral(type, text);
  switch (type.kind) {
    case Kind::kSmallint:
    case Kind::kInteger:
    case Kind::kBigint:
    case Kind::kNumeric:
    case Kind::kReal:
    case Kind::kDouble: return ParseNumber(type, text);
    case Kind::kBoolean: return ParseBoolean(text);
    case Kind::kText:
    case Kind::kVarchar:
    case Kind::kChar: return ParseString(type, text);
    case Kind::kUuid: return ParseUuid(text);
    case Kind::kBytea: return ParseBytea(text);
    case Kind::kDate:
    case Kind::kTime:
    case Kind::kTimestamp:
    case Kind::kTimestamptz: {
      ASSIGN_OR_RETURN(const Micros micros, ParseMicros(type, text));
      return MicrosText(type, micros);
    }
    case Kind::kInterval: {
      ASSIGN_OR_RETURN(const Interval interval, Interval::Parse(text));
      return interval.Text(type.precision);
    }
    case Kind::kInet: return ParseInet(text);
    case Kind::kJson:
      RETURN_IF_ERROR(ReprintJson(text, JsonStyle::kJsonb).status());
      return std::string(text);
    case Kind::kJsonb: return ReprintJson(text, JsonStyle::kJsonb);
    case Kind::kEnum: break;
  }
  return ParseLabel(type, text);
}

StatusOr<Value> ParseJson(const Type& type, const Json& json) {
  if (json.IsNull()) return Value();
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
  } else if (type.array || type.kind == Kind::kJsonb || type.kind == Kind::kBoolean ||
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
  if (json.IsScalar() && !type.IsJson()) return std::string(json.text);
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
  if (type.kind == Kind::kNumeric || type.kind == Kind::kChar) return type.precision >= 0;
  return type.kind != Kind::kInterval && type.kind != Kind::kJson && type.kind != Kind::kJsonb;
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
  if (type.kind == Kind::kNumeric) return Decimal::Of(value).WithoutTrailingZeros().Text();
  if (type.kind == Kind::kChar)
    return std::string(value.substr(0, value.find_last_not_of(' ') + 1));
  if (type.IsJson()) return ReprintJson(value, JsonStyle::kJsonbKey).value_or(std::string(value));
  const Micros length = Interval::Parse(value).value_or(Interval()).Length();
  return Interval::OfLength(length).Text(-1).value_or(std::string(value));
}

}  // namespace cellsync
