// Changes the model at a claim. Redis only moves to the new epoch here, and is built up later.
#pragma once

#include "core/keyspace/amendment.h"
#include "daemon/stores/installation.h"

namespace cellsync {

struct ChangeOptions {
  // `migrate` sets the guards, and refuses what a daemon would hold up.
  bool is_by_owner = false;
  Doubts doubts{};
  Cursors new_topics{};
};

// For both, the journal has been flushed up to a claim, and the followers that are not out have
// been mended. Afterwards `installation` has the new model.
Task<Status> ChangeModel(Stores& stores, Installation& installation, schema::Schema next,
                         const ChangeOptions& options);
// For when the last term has finished its stage.
Task<Status> AdvanceStage(Stores& stores, Installation& installation);

}  // namespace cellsync
