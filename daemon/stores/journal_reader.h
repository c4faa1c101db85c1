#pragma once

#include <memory>

#include "core/journal/chain.h"
#include "daemon/stores/stores.h"

namespace cellsync {

// Reads a stretch of the journal that is known to exist.
class JournalReader {
 public:
  JournalReader(Stores& stores, int64_t first, int64_t last)
      : stores_(stores), next_(first), last_(last) {}

  bool Done() const { return next_ > last_; }
  Task<StatusOr<JournalRecord>> Next();

 private:
  Stores& stores_;
  int64_t next_;
  const int64_t last_;
  std::unique_ptr<Consumer> consumer_;
};

}  // namespace cellsync
