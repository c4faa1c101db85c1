// The settings of `cellsync serve`.
#pragma once

#include <absl/time/time.h>

#include <string>
#include <vector>

#include "config/urls.h"

namespace cellsync {

class Section;

struct ApiConfig {
  struct Token {
    std::string name;
    // An error here, as in the files' names, matters only to `serve`.
    StatusOr<std::string> secret;
    std::string sha256{};  // In hex, in place of the secret.
    // Names, or "*".
    std::vector<std::string> read{};
    std::vector<std::string> write{};
    std::vector<std::string> call{};
  };

  Endpoint listen{.host = "127.0.0.1", .port = 8080};
  StatusOr<std::string> certificate_file = "";
  StatusOr<std::string> key_file = "";
  std::string topic;
  absl::Duration timeout = absl::Seconds(10);
  int64_t most_rows = 10'000;
  size_t most_connections = 20'000;
  std::vector<Token> tokens;
};

ApiConfig ReadApi(const Section& root, const std::vector<std::string>& topics);

}  // namespace cellsync
