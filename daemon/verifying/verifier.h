#pragma once

#include <functional>
#include <vector>

#include "daemon/verifying/suspects.h"

namespace cellsync {

struct VerifyListener {
  Suspects::Report on_difference;
  // The server is empty, being rebuilt, or stays behind PostgreSQL, so it is not compared.
  std::function<void(size_t server)> on_unusable;
  std::function<void(int64_t rows, int64_t expected)> on_progress;
};

// Compares every Redis server with PostgreSQL. It changes nothing, and may run beside a daemon.
Task<Status> Verify(Stores& stores, const Installation& installation,
                    const VerifyListener& listener);

}  // namespace cellsync
