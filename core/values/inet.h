#pragma once

#include <string>
#include <string_view>

#include "core/base/errors.h"

namespace cellsync {

StatusOr<std::string> ParseInet(std::string_view text);
int CompareInets(std::string_view left, std::string_view right);

}  // namespace cellsync
