#include "core/values/kinds.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/text.h"
#include "core/values/decimal.h"
#include "core/values/inet.h"
#include "core/values/interval.h"
#include "core/values/json.h"
#include "core/values/number.h"
#include "core/values/sqlstate.h"

namespace cellsync {
namespace {

StatusOr<std::string> ParseBoolean(const Type& /*type*/, std::string_view text) {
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
    return WithSqlstate(sqlstate::kTooLong,
                        Invalid("{} is too long for {}", Quoted(text), type.Name()));
  }
  if (type.kind == Kind::kChar) kept.append(limit - CharacterCount(kept), ' ');
  return kept;
}

StatusOr<std::string> ParseUuid(const Type& /*type*/, std::string_view text) {
  static const RE2 kUuid("(?:[0-9a-f]{4}-?){7}[0-9a-f]{4}");
  const bool braced = text.starts_with('{') && text.ends_with('}');
  std::string uuid = AsciiLower(braced ? text.substr(1, text.size() - 2) : text);
  if (!RE2::FullMatch(uuid, kUuid)) return Invalid("{} is not a valid uuid", Quoted(text));
  std::erase(uuid, '-');
  for (const size_t dash : {20U, 16U, 12U, 8U}) uuid.insert(dash, 1, '-');
  return uuid;
}

StatusOr<std::string> ParseBytea(const Type& /*type*/, std::string_view text) {
  static const RE2 kHex(R"(\\x(?:[ \t\r\n]|[0-9a-fA-F]{2})*)");
  static const RE2 kEscaped(R"((?:[^\\]|\\\\|\\[0-3][0-7][0-7])*)");
  std::string input(text);
  if (RE2::FullMatch(input, kHex)) {
    std::erase_if(input, absl::ascii_isspace);
    return AsciiLower(input);
  }
  std::string bytes;
  if (!RE2::FullMatch(input, kEscaped) || !absl::CUnescape(input, &bytes)) {
    return WithSqlstate(text.starts_with("\\x") ? sqlstate::kBadHex : sqlstate::kSyntax,
                        Invalid("{} is not a valid bytea", Quoted(text)));
  }
  return "\\x" + absl::BytesToHexString(bytes);
}

StatusOr<std::string> ParseLabel(const Type& type, std::string_view text) {
  if (std::ranges::count(*type.labels, text) > 0) return std::string(text);
  return Invalid("{} is not a label of the enum{}", Quoted(text), Suggestion(text, *type.labels));
}

StatusOr<std::string> ParseTime(const Type& type, std::string_view text) {
  ASSIGN_OR_RETURN(const Micros micros, ParseMicros(type, text));
  return MicrosText(type, micros);
}

StatusOr<std::string> ParseInterval(const Type& type, std::string_view text) {
  ASSIGN_OR_RETURN(const Interval interval, Interval::Parse(text));
  return interval.Text(type.precision);
}

StatusOr<std::string> ParseAddress(const Type& /*type*/, std::string_view text) {
  return ParseInet(text);
}

StatusOr<std::string> ParseDocument(const Type& type, std::string_view text) {
  ASSIGN_OR_RETURN(std::string jsonb, ReprintJson(text, JsonStyle::kJsonb));
  return type.kind == Kind::kJsonb ? std::move(jsonb) : std::string(text);
}

// PostgreSQL reads a JSON string as the type's input syntax.
StatusOr<std::string> ParseStructure(const Type& /*type*/, std::string_view text) {
  return JsonString(text);
}

std::string NumericKey(std::string_view value) {
  return Decimal::Of(value).WithoutTrailingZeros().Text();
}

std::string CharKey(std::string_view value) {
  return std::string(value.substr(0, value.find_last_not_of(' ') + 1));
}

std::string IntervalKey(std::string_view value) {
  const Micros length = Interval::Parse(value).value_or(Interval()).Length();
  return Interval::OfLength(length).Text(-1).value_or(std::string(value));
}

std::string DocumentKey(std::string_view value) {
  return ReprintJson(value, JsonStyle::kJsonbKey).value_or(std::string(value));
}

double NumberScore(const Type& type, std::string_view value) {
  if (type.IsInteger()) return static_cast<double>(ToNumber(value).value_or(0));
  return value == "NaN" ? HUGE_VAL : ToDouble({.kind = Kind::kDouble}, value);
}

double BooleanScore(const Type& /*type*/, std::string_view value) {
  return value == "true" ? 1 : 0;
}

double TimeScore(const Type& type, std::string_view value) {
  const Micros micros = MicrosOf(type, value);
  if (IsInfinite(micros)) return micros > 0 ? HUGE_VAL : -HUGE_VAL;
  return static_cast<double>(micros);
}

double LabelScore(const Type& type, std::string_view value) {
  return static_cast<double>(std::ranges::find(*type.labels, value) - type.labels->begin());
}

int CompareBytes(const Type& /*type*/, std::string_view left, std::string_view right) {
  return left.compare(right);
}

int CompareKeys(const Type& type, std::string_view left, std::string_view right) {
  const auto key_text = RulesOf(type.kind).key_text;
  return key_text(left).compare(key_text(right));
}

// Instants in the years 1 to 9999 sort as their texts do.
bool IsPlainInstant(std::string_view value) { return value.ends_with("+00:00") && value[4] == '-'; }

int CompareTimes(const Type& type, std::string_view left, std::string_view right) {
  if (IsPlainInstant(left) && IsPlainInstant(right)) return left.compare(right);
  return Order(MicrosOf(type, left), MicrosOf(type, right));
}

int CompareAddresses(const Type& /*type*/, std::string_view left, std::string_view right) {
  return CompareInets(left, right);
}

int CompareLabels(const Type& type, std::string_view left, std::string_view right) {
  return Order(LabelScore(type, left), LabelScore(type, right));
}

// In the order of Kind.
constexpr auto kRules = std::to_array<KindRules>({
    {"int2", "smallint", ParseNumber, CompareNumbers, NumberScore},
    {"int4", "integer", ParseNumber, CompareNumbers, NumberScore},
    {"int8", "bigint", ParseNumber, CompareNumbers, NumberScore},
    {"numeric", "numeric", ParseNumber, CompareNumbers, NumberScore, NumericKey},
    {"float4", "real", ParseNumber, CompareNumbers, NumberScore},
    {"float8", "double precision", ParseNumber, CompareNumbers, NumberScore},
    {"bool", "boolean", ParseBoolean, CompareBytes, BooleanScore},
    {"text", "text", ParseString, CompareBytes},
    {"varchar", "varchar", ParseString, CompareBytes},
    {"bpchar", "char", ParseString, CompareKeys, nullptr, CharKey},
    {"uuid", "uuid", ParseUuid, CompareBytes},
    {"bytea", "bytea", ParseBytea, CompareBytes},
    {"date", "date", ParseTime, CompareTimes, TimeScore},
    {"time", "time", ParseTime, CompareTimes, TimeScore},
    {"timestamp", "timestamp", ParseTime, CompareTimes, TimeScore},
    {"timestamptz", "timestamptz", ParseTime, CompareTimes, TimeScore},
    {"interval", "interval", ParseInterval, CompareTimes, TimeScore, IntervalKey},
    {"inet", "inet", ParseAddress, CompareAddresses},
    {"json", "json", ParseDocument, CompareKeys, nullptr, DocumentKey},
    {"jsonb", "jsonb", ParseDocument, CompareKeys, nullptr, DocumentKey},
    {"", "enum", ParseLabel, CompareLabels, LabelScore},
    {"", "a type that only PostgreSQL reads", ParseString, CompareBytes},
    {"", "a structure that only PostgreSQL reads", ParseStructure, CompareBytes},
});
static_assert(kRules.size() == static_cast<size_t>(Kind::kStructured) + 1);

}  // namespace

const KindRules& RulesOf(Kind kind) { return kRules[static_cast<size_t>(kind)]; }

std::optional<Kind> KindInCatalog(std::string_view name) {
  const auto* found = std::ranges::find(kRules, name, &KindRules::in_catalog);
  if (name.empty() || found == kRules.end()) return std::nullopt;
  return static_cast<Kind>(found - kRules.begin());
}

Micros MicrosOf(const Type& type, std::string_view value) {
  if (type.kind == Kind::kInterval) return Interval::Parse(value).value_or(Interval()).Length();
  return ParseMicros(type.IsMoment() ? Type{.kind = Kind::kTimestamptz} : type, value).value_or(0);
}

}  // namespace cellsync
