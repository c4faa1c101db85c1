#include "core/resp/address.h"

#include <fmt/format.h>

namespace cellsync {
namespace {

std::string HostAndPort(const RedisAddress& address) {
  const bool is_ipv6 = address.host.find(':') != std::string::npos;
  return fmt::format("{}:{}", is_ipv6 ? "[" + address.host + "]" : address.host, address.port);
}

}  // namespace

std::string RedisAddress::Text() const {
  if (!seeds.empty()) return seeds[0].Text() + "#" + tag;
  const std::string scheme = tls ? "rediss" : "redis";
  const std::string path = database == 0 ? "" : fmt::format("/{}", database);
  if (sentinels.empty()) return fmt::format("{}://{}{}", scheme, HostAndPort(*this), path);
  std::vector<std::string> hosts;
  hosts.reserve(sentinels.size());
  for (const RedisAddress& sentinel : sentinels) hosts.push_back(HostAndPort(sentinel));
  return fmt::format("{}+sentinel://{}/{}{}", scheme, fmt::join(hosts, ","), host, path);
}

}  // namespace cellsync
