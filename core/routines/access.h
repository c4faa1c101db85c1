// Finds each table's rows by the values that a query's conditions give its columns.
#pragma once

#include "core/routines/routine.h"

namespace cellsync::routine {

// Whether the conditions, whose table starts at `first_slot`, say all that an index's predicate
// does.
bool Implies(const std::vector<Expression>& conditions, size_t first_slot,
             const Expression& predicate);

// Puts the query's sources in an order in which each has an access, and gives each the conditions
// that can be tested once it has its row. Fails if a table would have to be scanned.
Status PlanJoins(const Model& model, const Routine& routine, Query& query,
                 std::vector<Expression> conditions);

// Notes the row as one that a call is likely to read, if its key follows from the parameters.
void Foresee(const TableAccess& access, Routine& routine);

}  // namespace cellsync::routine
