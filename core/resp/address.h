#pragma once

#include <string>
#include <vector>

namespace cellsync {

struct RedisAddress {
  std::string host{};  // With `sentinels`, the name of the master.
  int port = 0;
  int database = 0;
  std::string user{};
  std::string password{};
  bool tls = false;
  std::vector<RedisAddress> sentinels{};

  // In a Redis Cluster: the nodes to ask first, the role's hash tag with its braces, and a key that
  // never exists, with which to ask.
  std::vector<RedisAddress> seeds{};
  std::string tag{};
  std::string absent_key{};

  // A URL without credentials.
  std::string Text() const;
};

// Paths of PEM files, each of which may be empty.
struct TlsFiles {
  std::string ca{};  // In place of the system's authorities.
  std::string cert{};
  std::string key{};
};

}  // namespace cellsync
