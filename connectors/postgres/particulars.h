// The part of the catalog that decides only which events are handed over.
#pragma once

#include <string>

#include "connectors/postgres/sql.h"
#include "core/model/schema.pb.h"

namespace cellsync {

// A JSON object in the form of schema.proto, for the table `t` of the catalog query. `indexes` is
// that query's array of indexes, to be completed by a condition.
std::string ParticularsSql(const std::string& indexes);

// Sets `has_strayed` for the tables that a turn or a flush may have written past their triggers.
Status MarkUnsealed(Sql& sql, schema::Schema& described);

// Sets `may_write_cache` for the triggers that are listed as `unenforced`.
Status JudgeUnenforcedTriggers(Sql& sql, schema::Schema& described);

}  // namespace cellsync
