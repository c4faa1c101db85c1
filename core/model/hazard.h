// What PostgreSQL does on a table that the planner cannot evaluate. An event that could set one off
// is handed over.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/sql/expression.h"

namespace cellsync {

struct Hazard {
  // What an op has to do. The last three are told by the code that meets them.
  enum class Occasion : uint8_t {
    kWrite,     // Whatever the fields below say.
    kOmitting,  // An insert leaves out one of `columns`.
    kGiving,    // It has a value for one of `columns`, which is not NULL.
    kReferred,  // It deletes or changes a row that others refer to.
  };
  enum class Updates : uint8_t { kNone, kAll, kAssigning, kChanging };

  std::string name;  // Of the trigger, constraint, index or column.
  std::string what;
  Occasion occasion = Occasion::kWrite;
  bool on_insert = false;
  bool on_delete = false;
  Updates updates = Updates::kNone;
  std::vector<size_t> columns{};
  bool spares_nulls = false;  // Not a row that has NULL in one of `columns`.
  // Also a foreign key's action that finds no row.
  bool per_statement = false;
  // Only a change that this is true of. It reads the row before, followed by the row after.
  std::optional<Expression> condition{};
};

}  // namespace cellsync
