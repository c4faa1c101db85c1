#pragma once

#include "core/base/errors.h"
#include "core/model/model.h"
#include "core/model/obstacles.h"
#include "core/model/schema.pb.h"

namespace cellsync {

// Something of a table that has to be listed in its settings before the table can be cached.
struct Unlisted {
  std::string name;
  std::string reason;
  ObstacleKind kind = ObstacleKind::kOther;
};

// What keeps one table from being cached.
struct Diagnosis {
  std::vector<std::string> problems{};
  std::vector<Unlisted> to_exclude{};
  std::vector<Unlisted> to_leave_unenforced{};
};

// By table.
std::vector<Diagnosis> Diagnose(const schema::Schema& schema);

// The error lists every table's problems, with the settings that would mend them.
StatusOr<Model> BuildModel(const schema::Schema& schema);
// For a schema that `migrate` has accepted, to read what was stored under it. It leaves out any
// rule that an earlier release took on and this one does not, so no event may be decided with it.
StatusOr<Model> BuildStoredModel(const schema::Schema& schema);

}  // namespace cellsync
