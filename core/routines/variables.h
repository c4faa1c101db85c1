// Declaring PL/pgSQL's variables, and assigning to them.
#pragma once

#include "core/routines/statement_compiler.h"

namespace cellsync::routine {

std::shared_ptr<Variable> ScalarVariable(const std::string& name, Expression slot);
// `type` is as a declaration writes it.
StatusOr<std::shared_ptr<Variable>> NewVariable(Builder& builder, const std::string& name,
                                                const std::string& type);
// What entering its block does to it. `value` is empty if it has no default.
StatusOr<Action> Initialising(Builder& builder, Variable& variable, const std::string& value);

StatusOr<Expression> CompileValue(Builder& builder, const std::string& sql);
// The fields of a row or record variable, of ROW(...) or of a call that returns a row, if `sql` is
// one. They must be evaluated in their order.
StatusOr<std::optional<Fields>> CompileRow(Builder& builder, const std::string& sql);
// A variable also takes a value by way of its text.
StatusOr<Expression> ForVariable(const Type& type, Expression value);

// `subscript` is empty unless an array's element is assigned.
StatusOr<Action> Assigning(Builder& builder, const Name& target, const std::string& subscript,
                           const std::string& value);
// For INTO and FOR. It casts `values`, which are those of `fields`.
StatusOr<Targets> Receiving(Builder& builder, const std::vector<Name>& targets,
                            const Fields& fields, std::vector<Expression>& values);
// After an assignment that is handed over.
void ForgetShapes(Builder& builder, const std::vector<Name>& targets);

}  // namespace cellsync::routine
