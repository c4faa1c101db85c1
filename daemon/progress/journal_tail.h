#pragma once

#include <optional>

#include "daemon/stores/installation.h"

namespace cellsync {

// What the journal has past PostgreSQL's position, as far as it continues that.
struct JournalTail {
  Position head{};
  uint64_t seq = 0;
  Cursors cursors{};
  size_t dirty_rows = 0;
  std::optional<absl::Time> oldest{};  // When the first entry was appended.
  bool continues = true;
};

Task<StatusOr<JournalTail>> ReadJournalTail(Stores& stores, const Installation& installation,
                                            absl::Duration at_most = absl::InfiniteDuration());

}  // namespace cellsync
