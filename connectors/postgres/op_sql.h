// An op as PL/pgSQL. Ops of one shape get the same statements, so those are planned once.
#pragma once

#include <string>
#include <vector>

#include "core/events/event.h"

namespace cellsync {

// The statements use these variables of the block `run`:
//
//   op     jsonb    the shape's number, followed by `values`
//   keys   jsonb[]  the earlier ops' keys
//   key    jsonb    to be set to an array of the row's key columns, or NULL if the op is skipped.
//                   After them come the texts of the JSON of `returning`. A call has only that of
//                   its result.
//   marks  text[]   to be given, for each sequence that it may move, a query that puts it back
//   is_reading      to be true while a value is read as a column's type
//   is_calling      to be true while a function runs
//   result_bytes    to be added to
//   zone            the session's time zone
//   meets, mark, answer, items   scratch
//   unmet  text     to be set to an outcome's code, before raising an error for it
struct OpSql {
  std::string statements;
  std::vector<Value> values;
};

OpSql SqlOf(const Model& model, const Event& event, const Op& op);

}  // namespace cellsync
