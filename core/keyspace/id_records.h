// How common holds a remembered id in about 35 bytes: as a member of one of many small sorted sets,
// which Redis packs. The record is 157 bits of the id's SHA-256, and its `seq`.
//
// The first 31 bits are the score, and each set, or bucket, holds one range of scores. As the ids
// grow in number the buckets are halved, one after another, and as they shrink the halves are
// joined again. So the number of ids alone says which buckets there are.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cellsync {

class IdDigest {
 public:
  explicit IdDigest(std::string_view id);

  uint32_t Score() const { return score_; }
  std::string Member(uint64_t seq) const;
  // Nullopt if the member, which has the same score, is another id's.
  std::optional<uint64_t> SeqIn(std::string_view member) const;

 private:
  static constexpr size_t kRestBytes = 18;

  uint32_t score_ = 0;
  std::array<char, kRestBytes> rest_{};
};

// A bucket is named by the least score that it can hold.
class IdBuckets {
 public:
  explicit IdBuckets(uint64_t ids) : count_(1 + (ids / kIdsInBucket)) {}

  uint64_t Count() const { return count_; }
  uint32_t BucketOf(uint32_t score) const { return Truncated(score, BitsOf(score)); }
  // How many of a score's leading bits choose its bucket. It never falls as the ids grow.
  int BitsOf(uint32_t score) const;
  static uint32_t Truncated(uint32_t score, int bits);

  struct Halves {
    uint32_t lower;
    uint32_t upper;
  };
  // What `count` buckets have as one bucket, and one more have as two.
  static Halves NextHalves(uint64_t count);

 private:
  // On average. Those that are due to be halved have twice as many, and Redis packs up to 128.
  static constexpr uint64_t kIdsInBucket = 40;

  uint64_t count_;
};

// The fewest and the most ids that common may have while it is read.
struct IdCounts {
  uint64_t least = 0;
  uint64_t most = 0;
};

}  // namespace cellsync
