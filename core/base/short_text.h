// Keys and values are mostly a few bytes long. For those, a call of memcpy or memcmp costs several
// times the work, and the wide stores of memcpy hold up the next read of what they wrote.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace cellsync {

// Returns the end of the copy.
inline char* CopyText(std::string_view text, char* target) {
  const char* const source = text.data();
  const size_t size = text.size();
  // Two pieces of one width, which may overlap, cover any size up to twice that.
  const auto copy_ends = [&]<size_t kWidth>() {
    std::memcpy(target, source, kWidth);
    std::memcpy(target + size - kWidth, source + size - kWidth, kWidth);
  };
  if (size > 32) {
    std::memcpy(target, source, size);
  } else if (size >= 16) {
    copy_ends.operator()<16>();
  } else if (size >= 8) {
    copy_ends.operator()<8>();
  } else if (size >= 4) {
    copy_ends.operator()<4>();
  } else {
    for (size_t i = 0; i < size; ++i) target[i] = source[i];
  }
  return target + size;
}

inline bool IsSameText(std::string_view left, std::string_view right) {
  const size_t size = left.size();
  if (size != right.size()) return false;
  const auto same_ends = [&]<size_t kWidth>() {
    return std::memcmp(left.data(), right.data(), kWidth) == 0 &&
           std::memcmp(left.data() + size - kWidth, right.data() + size - kWidth, kWidth) == 0;
  };
  if (size > 16) return left.data() == right.data() || left == right;
  if (size >= 8) return same_ends.operator()<8>();
  if (size >= 4) return same_ends.operator()<4>();
  return size == 0 || (left[0] == right[0] && left[size / 2] == right[size / 2] &&
                       left[size - 1] == right[size - 1]);
}

}  // namespace cellsync
