// The triggers that copy what a turn changes into the inbox.
#pragma once

#include <set>
#include "connectors/postgres/sql.h"
#include "core/model/model.h"
#include "core/model/schema.pb.h"

namespace cellsync {

// Puts them on exactly the schema's tables, as far as those still exist.
Status SetCapture(Sql& sql, const schema::Schema& schema);

// The tables whose functions would have to be replaced for that.
StatusOr<std::set<std::string>> FindStaleCapture(Sql& sql, const schema::Schema& schema);

// A row as they write it. Unsafe if it lacks a column, since the table has been altered.
StatusOr<PackedRow> ReadCaptured(const Table& table, std::string_view json);

}  // namespace cellsync
