// The ranges of a ranking that conditions leave, however they are joined with AND, OR and NOT.
#pragma once

#include "core/query/restrictions.h"

namespace cellsync {

struct RankRanges {
  std::optional<std::vector<Range>> ranges{};  // In order, and apart. Unset: all of it.
  bool is_exact = true;                        // Every row in them meets the conditions.
};

RankRanges RangesOfRanking(const Select::From& from, const Grouping& index,
                           const std::vector<const Expression*>& conditions);

}  // namespace cellsync
