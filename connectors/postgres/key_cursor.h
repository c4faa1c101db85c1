// A table's row keys as PostgreSQL has them at one moment, some at a time.
#pragma once

#include "connectors/postgres/postgres_database.h"

namespace cellsync {

class KeyCursor : public Pinned {
 public:
  // It keeps the connection busy for as long as it lasts.
  KeyCursor(std::unique_ptr<PostgresDatabase> postgres, const Table& table)
      : postgres_(std::move(postgres)), table_(table) {}

  // For the rows of which `condition`, which is SQL, holds. Returns PostgreSQL's position.
  Task<StatusOr<Position>> Open(const std::string& condition);
  // None at the end.
  Task<StatusOr<std::vector<std::string>>> Next();

 private:
  const std::unique_ptr<PostgresDatabase> postgres_;
  const Table& table_;
};

}  // namespace cellsync
