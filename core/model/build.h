#pragma once

#include "core/base/errors.h"
#include "core/model/model.h"
#include "core/model/schema.pb.h"

namespace cellsync {

// What keeps each table from being cached.
std::vector<std::vector<std::string>> Diagnose(const schema::Schema& schema);

// The error lists every table's problems.
StatusOr<Model> BuildModel(const schema::Schema& schema);
inline bool IsOnlyInPostgres(const schema::Table& table) {
  return table.settings().place() == "postgres";
}
// A daemon runs all the same, and rejects the calls of such a function.
Status CheckCallable(const Model& model);

}  // namespace cellsync
