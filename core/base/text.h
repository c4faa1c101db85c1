#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cellsync {

// Debian 12's Abseil has a string_view of its own.
inline absl::string_view AbslView(std::string_view text) { return {text.data(), text.size()}; }

struct TextHash {
  using is_transparent = void;
  size_t operator()(std::string_view text) const {
    return absl::Hash<absl::string_view>()(AbslView(text));
  }
};

// Their order differs from run to run: nothing that is sent anywhere may depend on it.
template <typename T>
using TextMap = absl::flat_hash_map<std::string, T, TextHash, std::equal_to<>>;
using TextSet = absl::flat_hash_set<std::string, TextHash, std::equal_to<>>;

// All of `text` as a number, with no sign but '-' and no spaces.
template <typename T = int64_t>
std::optional<T> ToNumber(std::string_view text) {
  T number{};
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(end - text.size(), end, number);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return number;
}

std::string_view WithoutByteOrderMark(std::string_view text);
std::string_view Trim(std::string_view text);
std::vector<std::string_view> Split(std::string_view text, char separator);
std::string AsciiLower(std::string_view text);

// Whether it is UTF-8 with no NUL, as PostgreSQL's text is.
bool IsStorableText(std::string_view text);

// The number of characters in valid UTF-8, and the bytes that its first `count` characters take.
size_t CharacterCount(std::string_view text);
size_t CharacterBytes(std::string_view text, size_t count);

void AppendJsonString(std::string& out, std::string_view text);
std::string JsonString(std::string_view text);

// Users' text for a message: quoted, on one line, and cut if it is long.
std::string Quoted(std::string_view text);

// `; did you mean "x"?`, or nothing if no name is close.
std::string Suggestion(std::string_view misspelt, const std::vector<std::string>& names);

}  // namespace cellsync
