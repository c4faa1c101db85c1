// How a query is answered from Redis. An access finds candidates in one table; they are then read,
// joined, and tested against every condition.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/query/restrictions.h"
#include "core/query/select.h"

namespace cellsync {

struct Access {
  // From the most to the least direct.
  enum class By : uint8_t { kKey, kUnique, kSortedGroups, kGroups, kReference, kSorted, kScan };

  // Past this many pairs of a group and a range, one range takes in all the others.
  static constexpr size_t kMostStreams = 10'000;

  By by = By::kScan;
  // Row keys, unique values, an index's groups, or what a foreign key refers to.
  std::vector<std::string> values{};
  const Unique* unique = nullptr;
  const ForeignKey* foreign_key = nullptr;
  const Grouping* index = nullptr;
  std::optional<std::vector<Range>> ranges{};  // Unset: all of it, NULLs included.
  bool follows_order = false;  // Candidates come in the order of the first sort key.
  // For a ranking: how many of its columns tell candidates apart, and which way it is read.
  size_t sort_fields = 0;
  bool backwards = false;
  bool is_exact = false;     // Every candidate meets every condition, and comes once.
  bool has_columns = false;  // A ranking has all that is needed of the rows, so they are not read.
};

// Where count(*) or sum() can be read. Without `counter`, the table's count.
struct Tallied {
  const Grouping* counter = nullptr;
  std::string group{};
};

struct QueryPlan {
  Select select;
  size_t driver = 0;  // The table in FROM that `access` is of.
  Access access{};
  const ForeignKey* join = nullptr;
  bool driver_is_child = false;
  // One for each output, if counters have them all. A sum that is absent there could be 0 or NULL,
  // and only the rows can tell.
  std::vector<Tallied> tallied{};
  bool counts_index = false;  // Every output is the number of candidates.
};

// What cannot be answered exactly is Invalid, with the index that would help.
StatusOr<QueryPlan> PlanQuery(const Model& model, const SqlSyntax& syntax,
                              const QueryInput& input = {});

// For a read that needs keys which are not whole yet.
Status StillBuilding(const Table& table);

}  // namespace cellsync
