#pragma once

#include <absl/strings/escaping.h>

#include <string>
#include <string_view>

namespace cellsync {

// For text that is known to be hexadecimal.
inline std::string BytesOfHex(std::string_view hex) {
  // Debian 13's Abseil deprecates this form, and Debian 12's has no other.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  return absl::HexStringToBytes({hex.data(), hex.size()});
#pragma GCC diagnostic pop
}

}  // namespace cellsync
