#pragma once

#include "core/base/errors.h"
#include "core/model/model.h"
#include "core/model/schema.pb.h"

namespace cellsync {

// The error lists every table's problems, with the settings that would mend them.
StatusOr<Model> BuildModel(const schema::Schema& schema);

}  // namespace cellsync
