// Settings as they are written in the configuration.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cellsync {

std::string TomlKey(std::string_view name);
std::string TomlString(const std::string& text);
std::string TomlList(const std::vector<std::string>& names);
// `order` is empty for an index that has none.
std::string IndexSetting(const std::string& name, const std::vector<std::string>& by,
                         const std::vector<std::string>& order);

}  // namespace cellsync
