// Whether an op or a change could set off something that only PostgreSQL can evaluate. Each test
// gives a fault with the code kHandOver if so.
#pragma once

#include <functional>

#include "core/events/event.h"

namespace cellsync {

// `name` is that of a trigger, a constraint, an index or a column.
Rejection HandOver(const Table& table, std::string_view name);

// From the op's key and values alone.
Fault TestGiven(const Op& op);
// For a function's insert that has a value for the column.
Fault TestGiven(const Table& table, size_t column);
// For an insert that leaves the column out.
Fault TestOmitted(const Table& table, size_t column);
// `is_assigned` tells the columns that an update names, whether or not it changes them.
Fault TestChange(const Table& table, RowView before, RowView after,
                 const std::function<bool(size_t)>& is_assigned,
                 const Circumstances& circumstances);
// For a foreign key's action on the table, even one that finds no row.
Fault TestStatement(const Table& table, bool deletes);

// Without looking at any row: whether it will be handed over, unless it is rejected or skips ops.
Fault TestEvent(const Event& event);

}  // namespace cellsync
