// What a table's definition means, whichever way PostgreSQL happens to print it.
#pragma once

#include <string>

#include <set>
#include "core/model/model.h"
#include "core/model/schema.pb.h"

namespace cellsync {

// Equal texts for expressions that are evaluated alike.
std::string Meaning(const Expression& expression, const Table& table);

// What decides which of its events are handed over, without any name.
std::set<std::string> HandOverRules(const Table& table);
// All that reading a call, and spelling it for PostgreSQL, depends on.
std::string Signatures(const Model& model);

// The table with each expression and collation replaced by its meaning, for comparing only. What
// cellsync does not evaluate keeps just its name.
schema::Table Meaning(const schema::Table& source);

}  // namespace cellsync
