#include "core/base/setting_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.h"

namespace cellsync {

std::string TomlKey(std::string_view name) {
  const bool bare = std::ranges::all_of(
      name, [](unsigned char letter) { return absl::ascii_isalnum(letter) || letter == '_'; });
  return bare ? std::string(name) : JsonString(name);
}

// `$${` stands for `${`, which would name a variable.
std::string TomlString(const std::string& text) {
  return absl::StrReplaceAll(JsonString(text), {{"${", "$${"}, {"\x7F", "\\u007F"}});
}

std::string TomlList(const std::vector<std::string>& names) {
  std::vector<std::string> strings(names.size());
  std::ranges::transform(names, strings.begin(), TomlString);
  return fmt::format("[{}]", fmt::join(strings, ", "));
}

std::string IndexSetting(const std::string& name, const std::vector<std::string>& by,
                         const std::vector<std::string>& order) {
  std::vector<std::string> parts;
  if (!by.empty()) parts.push_back("by = " + (by.size() == 1 ? TomlString(by[0]) : TomlList(by)));
  if (!order.empty())
    parts.push_back("order = " + (order.size() == 1 ? TomlString(order[0]) : TomlList(order)));
  return fmt::format("indexes.{} = {{ {} }}", TomlKey(name), fmt::join(parts, ", "));
}

}  // namespace cellsync
