// The size of a row is not known before it is read, so the number to ask for at once goes by the
// ones before. Where that guess is far out, the connection drops what does not fit.
#pragma once

#include <algorithm>
#include <cstddef>

namespace cellsync {

class ReadPace {
 public:
  // What one round of reads aims at.
  static constexpr size_t kRoundBytes = size_t{8} << 20U;

  // What a connection keeps of its replies. A read on its own is kept whatever its size.
  static constexpr size_t kMostKeptBytes = 2 * kRoundBytes;

  explicit ReadPace(bool may_be_large = false) : expected_(may_be_large ? kCautious : kLeast) {}

  void Saw(size_t bytes) {
    seen_bytes_ += bytes;
    ++seen_;
  }

  // Ends a round. The guess rises at once, and falls by steps.
  void Settle() {
    if (seen_ > 0) expected_ = std::max({seen_bytes_ / seen_, expected_ / 4, kLeast});
    seen_bytes_ = seen_ = 0;
  }

  size_t BytesEach() const { return expected_; }
  size_t RowsInRound() const { return std::max<size_t>(kRoundBytes / expected_, 1); }

 private:
  static constexpr size_t kLeast = 128;
  static constexpr size_t kCautious = size_t{64} << 10U;

  size_t expected_;
  size_t seen_bytes_ = 0;
  size_t seen_ = 0;
};

}  // namespace cellsync
