#include "core/keyspace/id_records.h"

#include <bit>

#include "core/base/errors.h"
#include "core/base/sha256.h"

namespace cellsync {
namespace {

// Redis packs a larger number in twice the bytes.
constexpr int kScoreBits = 31;
constexpr size_t kScoreBytes = 4;
// Members are ASCII, so that a client that decodes all it reads can still list every key.
constexpr unsigned kBitsInByte = 7;
constexpr unsigned kAscii = 0x7F;

// Every bucket has been halved this many times, and some once more.
int RoundsOfHalving(uint64_t buckets) { return static_cast<int>(std::bit_width(buckets)) - 1; }

}  // namespace

IdDigest::IdDigest(std::string_view id) {
  const Sha256 hash = Sha256Of(id);
  for (size_t i = 0; i < kScoreBytes; ++i) score_ = (score_ << 8U) | hash[i];
  score_ >>= 1U;
  for (size_t i = 0; i < kRestBytes; ++i)
    rest_[i] = static_cast<char>(hash[kScoreBytes + i] & kAscii);
}

// The `seq` takes only the bytes that it needs, lowest first.
std::string IdDigest::Member(uint64_t seq) const {
  std::string member(rest_.data(), rest_.size());
  for (; seq != 0; seq >>= kBitsInByte) member += static_cast<char>(seq & kAscii);
  return member;
}

std::optional<uint64_t> IdDigest::SeqIn(std::string_view member) const {
  if (!member.starts_with(std::string_view(rest_.data(), rest_.size()))) return std::nullopt;
  uint64_t seq = 0;
  for (; member.size() > kRestBytes; member.remove_suffix(1))
    seq = (seq << kBitsInByte) | static_cast<unsigned char>(member.back());
  return seq;
}

uint32_t IdBuckets::Truncated(uint32_t score, int bits) {
  const int dropped = kScoreBits - bits;
  return static_cast<uint32_t>(uint64_t{score} >> dropped << dropped);
}

int IdBuckets::BitsOf(uint32_t score) const {
  const int rounds = RoundsOfHalving(count_);
  return score < NextHalves(count_).lower ? rounds + 1 : rounds;
}

IdBuckets::Halves IdBuckets::NextHalves(uint64_t count) {
  const uint64_t halved = count - std::bit_floor(count);
  const uint64_t width = uint64_t{1} << (kScoreBits - RoundsOfHalving(count));
  return {.lower = static_cast<uint32_t>(halved * width),
          .upper = static_cast<uint32_t>((halved * width) + (width / 2))};
}

}  // namespace cellsync
