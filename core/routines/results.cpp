#include "core/routines/results.h"

#include "core/routines/variables.h"
#include "core/sql/typing.h"

namespace cellsync::routine {
namespace {

// PL/pgSQL casts no field of a row that it returns.
Status CheckSameTypes(const Routine& routine, const Fields& fields) {
  if (fields.size() != routine.results.size())
    return Invalid("it returns {} columns, not {}", fields.size(), routine.results.size());
  for (size_t i = 0; i < fields.size(); ++i) {
    const Type& wanted = routine.results[i].type;
    const Type& given = fields[i].value.type;
    const bool has_other_limit = wanted.precision >= 0 && wanted.Name() != given.Name();
    if (!IsSameType(wanted, given) || has_other_limit || fields[i].has_domain)
      return Invalid("column {} of the result is {}, and not {}", i + 1, given.Name(),
                     wanted.Name());
  }
  return OkStatus();
}

StatusOr<std::vector<Expression>> ReturnedRow(Builder& builder, const std::string& value) {
  const Routine& routine = builder.routine;
  std::vector<Expression> row;
  if (!routine.returns_row) {
    ASSIGN_OR_RETURN(Expression scalar, CompileValue(builder, value));
    ASSIGN_OR_RETURN(row.emplace_back(), ForVariable(routine.results[0].type, std::move(scalar)));
    return row;
  }
  ASSIGN_OR_RETURN(const std::optional<Fields> fields, CompileRow(builder, value));
  if (!fields)
    return Invalid("a row can be returned only from a variable or a call, or as ROW(...)");
  RETURN_IF_ERROR(CheckSameTypes(routine, *fields));
  for (const Field& field : *fields) {
    if (field.value.untyped) return Invalid("a literal in a returned row needs a cast");
    row.push_back(field.value);
  }
  return row;
}

}  // namespace

StatusOr<Action> Returning(Builder& builder, const std::string& value, bool goes_on,
                           const std::vector<Expression>& outs) {
  const Routine& routine = builder.routine;
  Return step{.goes_on = goes_on};
  const bool adds_row = goes_on == routine.returns_set && !routine.results.empty();
  const bool takes_value = adds_row && outs.empty();
  if (takes_value == value.empty() || (goes_on && !adds_row))
    return Invalid("this RETURN does not fit the function");
  if (adds_row) step.row = outs;
  // NULL in place of a row is the same as no row.
  if (routine.returns_row && !goes_on && SqlWords(value) == Name{"null"}) return Return();
  if (takes_value) {
    ASSIGN_OR_RETURN(step.row, ReturnedRow(builder, value));
  }
  return step;
}

StatusOr<Action> ReturningQuery(Builder& builder, const std::string& sql) {
  ASSIGN_OR_RETURN(CompiledStatement compiled, CompileStatement(builder, sql));
  if (!builder.routine.returns_set) return Invalid("RETURN QUERY does not fit the function");
  RETURN_IF_ERROR(CheckSameTypes(builder.routine, compiled.fields));
  return RunSql{.statement = std::move(compiled.statement), .use = RunSql::Use::kResults};
}

StatusOr<Action> ReturningRowsOf(Builder& builder, CompiledStatement compiled) {
  const std::vector<Column>& results = builder.routine.results;
  if (results.empty()) return RunSql{.statement = std::move(compiled.statement)};
  std::vector<Expression>& outputs = compiled.Outputs();
  if (outputs.size() != results.size())
    return Invalid("it returns {} columns, not {}", outputs.size(), results.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    // Here a literal is text.
    outputs[i].untyped = outputs[i].untyped && !outputs[i].constant;
    ASSIGN_OR_RETURN(outputs[i], AssignedTo(results[i].type, std::move(outputs[i])));
  }
  return RunSql{.statement = std::move(compiled.statement), .use = RunSql::Use::kResults};
}

}  // namespace cellsync::routine
