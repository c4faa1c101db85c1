// What is in a database that has no configuration yet.
#pragma once

#include <string>
#include <vector>

#include "connectors/postgres/sql.h"

namespace cellsync {

struct FoundTable {
  std::string space;
  std::string name;
  std::string sql_name;
  bool on_search_path = false;
  std::string obstacle{};  // Why no configuration could cache it.
};

// Apart from PostgreSQL's own, extensions' and cellsync's. Those on the search path come first.
StatusOr<std::vector<FoundTable>> ListTables(Sql& sql);
// Exact for a small table, whose statistics say little.
StatusOr<int64_t> CountRoughly(Sql& sql, const std::string& sql_name);

}  // namespace cellsync
