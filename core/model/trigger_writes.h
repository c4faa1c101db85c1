// Whether a trigger could make PostgreSQL store other cached rows than a flush has sent. Only one
// that cannot may be `unenforced`.
#pragma once

#include <string>

#include "core/base/text.h"
#include "core/model/schema.pb.h"

namespace cellsync {

struct TriggerSource {
  bool before_each_row = false;
  bool on_update = false;
  bool is_compiled = false;
  std::string body{};            // Empty unless it is in PL/pgSQL.
  std::string first_argument{};  // By custom, the column that a compiled function fills.
};

// It goes by the trigger's own source, and says yes when in doubt. `far_reaching` has the names of
// the functions and other relations whose use may write anything.
bool MayWriteCache(const schema::Schema& schema, const schema::Table& table,
                   const TriggerSource& trigger, const TextSet& far_reaching);

}  // namespace cellsync
