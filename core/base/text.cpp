#include "core/base/text.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <simdjson.h>
#include <algorithm>
#include <numeric>

namespace cellsync {
namespace {

constexpr size_t kQuotedCharacters = 80;

bool StartsCharacter(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }

size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view Trim(std::string_view text) {
  if (text.empty() || (text.front() > ' ' && text.back() > ' ')) return text;
  const absl::string_view trimmed = absl::StripAsciiWhitespace(AbslView(text));
  return {trimmed.data(), trimmed.size()};
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string AsciiLower(std::string_view text) { return absl::AsciiStrToLower(AbslView(text)); }

std::string_view WithoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

bool IsStorableText(std::string_view text) {
  return text.find('\0') == std::string_view::npos && simdjson::validate_utf8(text);
}

size_t CharacterCount(std::string_view text) {
  return static_cast<size_t>(std::ranges::count_if(text, StartsCharacter));
}

size_t CharacterBytes(std::string_view text, size_t count) {
  for (size_t i = 0; i < text.size(); ++i) {
    if (StartsCharacter(text[i]) && count-- == 0) return i;
  }
  return text.size();
}

// Escapes exactly what PostgreSQL escapes, so that JSON in Redis equals to_jsonb's byte for byte.
void AppendJsonString(std::string& out, std::string_view text) {
  out += '"';
  for (const char byte : text) {
    switch (byte) {
      case '"': out += "\\\""; break;
      case '\\': out += "\\\\"; break;
      case '\b': out += "\\b"; break;
      case '\f': out += "\\f"; break;
      case '\n': out += "\\n"; break;
      case '\r': out += "\\r"; break;
      case '\t': out += "\\t"; break;
      default:
        if (static_cast<unsigned char>(byte) < ' ') {
          out += fmt::format("\\u{:04x}", static_cast<int>(byte));
        } else {
          out += byte;
        }
    }
  }
  out += '"';
}

std::string JsonString(std::string_view text) {
  std::string out;
  AppendJsonString(out, text);
  return out;
}

std::string Quoted(std::string_view text) {
  const size_t kept = CharacterBytes(text, kQuotedCharacters);
  return JsonString(text.substr(0, kept)) + (kept < text.size() ? "..." : "");
}

std::string Suggestion(std::string_view misspelt, const std::vector<std::string>& names) {
  if (misspelt.size() > kQuotedCharacters) return "";
  const std::string* closest = nullptr;
  size_t least = (misspelt.size() / 4) + 2 + (misspelt.size() > 3 ? 1 : 0);
  for (const std::string& name : names) {
    const size_t distance = EditDistance(AsciiLower(misspelt), AsciiLower(name));
    if (distance < least) {
      least = distance;
      closest = &name;
    }
  }
  return closest == nullptr ? "" : fmt::format("; did you mean {}?", Quoted(*closest));
}

}  // namespace cellsync
