#include "core/values/inet.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <optional>

#include "core/base/text.h"

namespace cellsync {
namespace {

struct Inet {
  int family = AF_INET;
  std::array<unsigned char, 16> address{};
  unsigned mask_bits = 0;

  unsigned AllBits() const { return family == AF_INET ? 32 : 128; }
  int Bit(unsigned index) const { return (address.at(index / 8) >> (7 - index % 8)) & 1; }
};

std::optional<Inet> Read(std::string_view text) {
  const auto parts = Split(text, '/');
  Inet inet{.family = text.find(':') == std::string_view::npos ? AF_INET : AF_INET6};
  if (parts.size() > 2 ||
      inet_pton(inet.family, std::string(parts[0]).c_str(), inet.address.data()) != 1) {
    return std::nullopt;
  }
  inet.mask_bits = inet.AllBits();
  if (parts.size() == 1) return inet;
  const auto bits = ToNumber<unsigned>(parts[1]);
  if (!bits || *bits > inet.AllBits() || std::to_string(*bits) != parts[1]) return std::nullopt;
  inet.mask_bits = *bits;
  return inet;
}

}  // namespace

StatusOr<std::string> ParseInet(std::string_view text) {
  const auto inet = Read(text);
  if (!inet) return Invalid("{} is not a valid inet", Quoted(text));
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  const std::string address =
      inet_ntop(inet->family, inet->address.data(), buffer.data(), buffer.size());
  return inet->mask_bits == inet->AllBits() ? address
                                            : fmt::format("{}/{}", address, inet->mask_bits);
}

// By family, then the network bits that both have, then the mask's length, then the whole address.
int CompareInets(std::string_view left, std::string_view right) {
  const Inet a = Read(left).value_or(Inet());
  const Inet b = Read(right).value_or(Inet());
  if (a.family != b.family) return a.family == AF_INET ? -1 : 1;
  for (unsigned bit = 0; bit < std::min(a.mask_bits, b.mask_bits); ++bit) {
    if (a.Bit(bit) != b.Bit(bit)) return a.Bit(bit) - b.Bit(bit);
  }
  if (a.mask_bits != b.mask_bits) return a.mask_bits < b.mask_bits ? -1 : 1;
  return static_cast<int>(a.address > b.address) - static_cast<int>(a.address < b.address);
}

}  // namespace cellsync
