// The triggers that keep other writers off cached tables.
#pragma once

#include <string>
#include <vector>

#include "connectors/postgres/sql.h"
#include "core/model/schema.pb.h"

namespace cellsync {

// The tables and partitions whose guard is absent or disabled.
StatusOr<std::vector<std::string>> FindUnguarded(Sql& sql, const schema::Schema& schema);

// A trigger stays silent under session_replication_role = replica unless it is set to fire always,
// which takes the table's owner. These are the guarded tables where it is not.
struct WeakGuard {
  std::string table;
  bool is_ours = false;
  std::string enabling;  // For the guard, and the triggers that fill the inbox.

  std::string Remedy() const;
};
StatusOr<std::vector<WeakGuard>> FindWeakGuards(Sql& sql);
// Those that this role can.
Status StrengthenGuards(Sql& sql);

// Guards and captures exactly the schema's tables; an empty schema removes every guard. Waits for
// their current writers, so what is read afterwards is complete.
Status SetGuards(Sql& sql, const schema::Schema& schema);

}  // namespace cellsync
