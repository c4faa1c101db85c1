#pragma once

#include <array>
#include <string_view>

namespace cellsync {

using Sha256 = std::array<unsigned char, 32>;

Sha256 Sha256Of(std::string_view bytes);

}  // namespace cellsync
