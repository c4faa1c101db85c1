// Reads the rows that Redis may lack.
#pragma once

#include "connectors/postgres/sql.h"
#include "core/plan/cold.h"

namespace cellsync {

// Each of these is one transaction.
StatusOr<ColdAnswer> ReadColdRows(Sql& sql, const Model& model, const ColdQuestion& question);

// For readers, with no limit.
struct FoundKeys {
  Position position;
  std::vector<std::pair<size_t, std::string>> keys{};  // Each with the place of the text.
};
// `like` says what the texts are: unique values, or what a foreign key refers to.
StatusOr<FoundKeys> FindKeys(Sql& sql, const Model& model, const FactId& like,
                             const std::vector<std::string>& texts);

// The statements that create the indexes without which one of these reads would scan a table.
StatusOr<std::vector<std::string>> MissingIndexes(Sql& sql, const Model& model);

}  // namespace cellsync
