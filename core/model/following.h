// The stored settings are the truth. These fit them to tables that have been altered since.
#pragma once

#include "core/base/errors.h"
#include "core/model/schema.pb.h"

namespace cellsync {

// What to ask the catalog about: the stored tables, held up or not, and the file's functions.
schema::Schema WantedAsStored(const schema::Schema& stored, const schema::Schema& file);
// Whether the file would ask for the same.
bool HasSameSettings(const schema::Schema& stored, const schema::Schema& file);

// Has the settings call each column what it is called now, and forget the unenforced constraints
// that are gone.
void FollowNames(const schema::Schema& stored, schema::Schema& described);

// Moves the tables that a TableProblems names to `held_up`, as they were stored. False if it names
// none.
bool HoldUp(const schema::Schema& stored, const Status& problems, schema::Schema& schema);

// The same for those that `judged` has held up.
void KeepHeldUp(const schema::Schema& stored, const schema::Schema& judged, schema::Schema& schema);

// The schema with its held-up tables among the others.
schema::Schema WithHeldUp(schema::Schema schema);

}  // namespace cellsync
