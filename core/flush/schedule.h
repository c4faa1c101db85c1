// Groups writes into few statements. Two writes keep their order if they touch the same row or
// unique value, or if one adds or removes what the other refers to; any others may change places.
#pragma once

#include <cstdint>
#include <vector>

#include "core/flush/dirty.h"

namespace cellsync {

struct Statement {
  enum class Verb : uint8_t { kDelete, kUpdate, kInsert };

  Verb verb = Verb::kUpdate;
  size_t table = 0;
  Columns columns{};  // Those that an update changes.
  std::vector<const RowWrite*> rows{};
};

// In the order of running. Cascaded writes are left to PostgreSQL.
std::vector<Statement> Schedule(const Model& model, const std::vector<RowWrite>& writes);

// The statement for one write alone.
Statement StatementFor(const RowWrite& write);

}  // namespace cellsync
