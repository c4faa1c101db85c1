#include "core/values/printing.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/values/array.h"
#include "core/values/kinds.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

Status InDoubt(const Type& type) { return Unsure("PostgreSQL has to print this {}", type.Name()); }

// "2026-01-01T21:00:00+09:00"
StatusOr<std::string> InZone(const Type& type, std::string_view value, absl::TimeZone zone) {
  if (!value.ends_with("+00:00")) return InDoubt(type);
  const Micros instant = MicrosOf(type, value);
  const Micros local = ToLocalTime(zone, instant);
  const auto offset = static_cast<int64_t>(local - instant);
  ASSIGN_OR_RETURN(const std::string text, MicrosText({.kind = Kind::kTimestamp}, local));
  if (offset % kMicrosPerMinute != 0 || text.ends_with("BC")) return InDoubt(type);
  const int64_t minutes = std::abs(offset / kMicrosPerMinute);
  return fmt::format("{}{}{:02}:{:02}", text, offset < 0 ? '-' : '+', minutes / 60, minutes % 60);
}

// Other floats get an exponent, and a zero may have a sign that cellsync does not keep.
bool PrintsPlainly(const Type& type, std::string_view value) {
  const double size = std::abs(ToDouble(type, value));
  return size >= 1e-3 && size < (type.kind == Kind::kReal ? 1e6 : 1e15);
}

std::string AsElement(const std::string& text) {
  const bool needs_quotes = text.empty() || absl::EqualsIgnoreCase(text, "null") ||
                            text.find_first_of("\"\\{}, \t\n\r\v\f") != std::string::npos;
  if (!needs_quotes) return text;
  return '"' + absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}}) + '"';
}

StatusOr<std::string> ArrayText(const Type& type, std::string_view value) {
  const Type element_type = type.Element();
  if (!element_type.IsExact() && !element_type.IsText() && !element_type.Is(Kind::kEnum))
    return InDoubt(type);
  std::vector<std::string> texts;
  for (const Value& element : Elements(type, value))
    texts.push_back(element ? AsElement(*element) : "NULL");
  return fmt::format("{{{}}}", fmt::join(texts, ","));
}

}  // namespace

StatusOr<std::string> SessionText(const Type& type, std::string_view value,
                                  const SessionRules& session) {
  if (type.array) return ArrayText(type, value);
  if (type.IsOpaque() || type.kind == Kind::kInet) return InDoubt(type);
  if (type.IsFloat() && !PrintsPlainly(type, value)) return InDoubt(type);
  if (type.kind == Kind::kBoolean) return std::string(value.substr(0, 1));
  std::string text(value);
  if (type.kind == Kind::kTimestamptz) {
    ASSIGN_OR_RETURN(text, InZone(type, value, session.zone));
    if (text.ends_with(":00")) text.resize(text.size() - 3);
  }
  if (type.IsTimestamp()) std::ranges::replace(text, 'T', ' ');
  return text;
}

StatusOr<std::string> SessionJson(const Type& type, ValueView value, const SessionRules& session) {
  std::string json;
  if (value && type.kind == Kind::kTimestamptz) {
    if (type.array) return InDoubt(type);
    ASSIGN_OR_RETURN(const std::string local, InZone(type, *value, session.zone));
    AppendJson(json, type, local);
  } else {
    AppendJson(json, type, value);
  }
  return json;
}

}  // namespace cellsync
