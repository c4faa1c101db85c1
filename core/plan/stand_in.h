// PostgreSQL stands in for Redis where a cell is out, or keys are not built yet. The planner then
// keeps each changed fact until it is flushed, so PostgreSQL is right about all the others.
#pragma once

#include <set>
#include <vector>

#include "core/journal/position.h"
#include "core/placement/placement.h"
#include "core/plan/facts.h"

namespace cellsync {

// What Redis would have said to one read.
struct StoredFact {
  PackedRow row{};
  bool has_tombstone = false;
  std::vector<std::string> keys{};  // Of the rows that have a unique value, or that it lists.
  bool is_complete = true;
};

struct StoredFacts {
  Position position{};
  std::vector<StoredFact> facts{};  // By read.
};

// How far a walk through a table's rows has got. Parked rows come first.
struct RowWalk {
  size_t table = 0;
  std::optional<int64_t> after_parked = 0;
  Row last{};
  bool is_over = false;
};

struct WalkedRows {
  Position position{};
  std::vector<PackedRow> rows{};
  RowWalk next{};
};

bool NeedsPostgres(const Model& model, const Placement& placement, const std::set<size_t>& out,
                   const FactId& id);
// Whether the row has the unique value, or belongs in the list.
bool Answers(const Model& model, const FactId& id, RowView row);
void Teach(const Model& model, const Read& read, StoredFact stored, Facts& facts);

}  // namespace cellsync
