// What can be decided from one row alone.
#pragma once

#include "core/events/event.h"

namespace cellsync {

Fault TestConditions(const Table& table, const std::vector<Condition>& conditions, const Row& row);

// Carries out `set`, `incr`, `add` or `remove` on a column's value.
Fault Assign(const Table& table, const Assignment& assignment, Value& value);

// Index sizes, NOT NULL and CHECK, in that order. `before` is null for an insert.
Fault TestRow(const Table& table, const Row* before, const Row& row);

}  // namespace cellsync
