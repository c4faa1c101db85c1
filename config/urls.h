#pragma once

#include <string>

#include "core/base/errors.h"
#include "core/resp/address.h"

namespace cellsync {

// redis://[[user]:password@]host[:port][/database]. An error never repeats the URL.
StatusOr<RedisAddress> ParseRedisUrl(const std::string& text, int default_port = 6379);

struct Endpoint {
  std::string host;
  int port = 0;
};

// host:port
StatusOr<Endpoint> ParseEndpoint(const std::string& text);

}  // namespace cellsync
