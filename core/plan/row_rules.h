// What can be decided from one row alone.
#pragma once

#include "core/events/event.h"

namespace cellsync {

Fault TestConditions(const Table& table, const std::vector<Condition>& conditions, RowView row);

// What `incr`, `add` or `remove` makes of a column's value.
StatusOr<Value> Assigned(const Type& type, const Assignment& assignment, ValueView value);

// The same for an `amount`, as a number. Nullopt if the column cannot hold the sum.
std::optional<int64_t> Incremented(const Type& type, int64_t amount, std::string_view value);

// Works out the generated columns.
Fault Generate(const Table& table, PackedRow& row);

// Domains, NOT NULL, CHECK and the limits of indexes, in PostgreSQL's order. `before` is no row for
// an insert.
Fault TestRow(const Table& table, RowView before, RowView row, const Circumstances& circumstances);

}  // namespace cellsync
