#include "core/routines/builder.h"

#include <algorithm>

#include "core/model/draft.h"
#include "core/routines/aggregates.h"
#include "core/routines/overloads.h"
#include "core/routines/select_compiler.h"
#include "core/routines/vetting.h"
#include "core/sql/functions.h"

namespace cellsync::routine {
namespace {

using Op = Expression::Op;

// Since then extract() gives a numeric, and random() has the generator that the planner has.
constexpr int kFirstWithNumericExtract = 14;
constexpr int kFirstWithXoroshiro = 15;

}  // namespace

std::optional<Name> ColumnNameOf(const SqlNode& node) {
  if (node.node_case == PG_QUERY__NODE__NODE_PARAM_REF)
    return Name{fmt::format("${}", node.param_ref->number)};
  if (node.node_case != PG_QUERY__NODE__NODE_COLUMN_REF) return std::nullopt;
  return NameParts(node.column_ref->fields, node.column_ref->n_fields);
}

Builder::Builder(Linker& its_linker, const Linker::Pending& pending)
    : linker(its_linker),
      routine(*pending.routine),
      source(*pending.source),
      session(pending.session),
      words_{.column = [this](const Name& name) { return Column(name); },
             .types = linker.OwnTypes(session),
             .may_vary = true,
             .may_doubt = true,
             .collation = CollationOf(linker.sources.collation()),
             .special = [this](const SqlNode& node) { return CompileSpecial(node); }} {}

Expression Builder::NewSlot(const Type& type, std::optional<Collation> collation) {
  routine.is_read.push_back(false);
  return {.op = Op::kColumn,
          .type = type,
          .column = NextSlot() - 1,
          .collation = collation.value_or(words_.collation.value_or(Collation()))};
}

Fields Builder::SlotsFor(const Table& table) {
  Fields fields;
  for (const cellsync::Column& column : table.columns)
    fields.push_back({.name = column.name,
                      .value = NewSlot(column.type, column.collation),
                      .has_domain = column.has_domain});
  return fields;
}

Fields Builder::SlotsLike(const Fields& fields) {
  Fields copies = fields;
  for (Field& copy : copies) copy.value = NewSlot(copy.value.type, CollationOf(copy.value));
  return copies;
}

void Builder::MarkRead(const Expression& expression) {
  Columns slots;
  expression.CollectColumns(slots);
  for (const size_t slot : slots) routine.is_read[slot] = true;
}

StatusOr<Expression> Builder::Column(const Name& name) {
  ASSIGN_OR_RETURN(Field field, names.Resolve(name));
  if (field.value.type.IsOpaque())
    return Invalid("only PostgreSQL can read the type of {}", field.name);
  return std::move(field.value);
}

StatusOr<Expression> Builder::Compile(const SqlNode& node) {
  ASSIGN_OR_RETURN(Expression expression, cellsync::Compile(node, words_));
  RETURN_IF_ERROR(Vet(expression));
  MarkRead(expression);
  return expression;
}

StatusOr<Expression> Builder::Condition(const SqlNode& node) {
  ASSIGN_OR_RETURN(Expression condition, Compile(node));
  return Widened({.kind = Kind::kBoolean}, std::move(condition));
}

StatusOr<Type> Builder::TypeNamed(const std::string& sql) {
  ASSIGN_OR_RETURN(const Expression null, cellsync::Compile("NULL::" + sql, words_));
  return null.type;
}

size_t Builder::AddOutside(Outside outside) {
  routine.outsides.push_back(std::move(outside));
  return routine.outsides.size() - 1;
}

void Builder::BeginStep() {
  first_outside_of_step_ = routine.outsides.size();
  reach_of_step_ = Reach::kWrites;
  names.needs.clear();
  names.levels.clear();
  aggregating = nullptr;
}

void Builder::LimitReach(Reach reach) { reach_of_step_ = std::min(reach_of_step_, reach); }

Step Builder::EndStep(int line, StatusOr<Action> action) {
  if (!action.ok()) {
    routine.notes.push_back({.line = line, .why = std::string(Message(action.status()))});
    return {.line = line};
  }
  std::vector<CallSite*> sites;
  for (Outside& outside : std::span(routine.outsides).subspan(first_outside_of_step_)) {
    if (auto* site = std::get_if<CallSite>(&outside)) sites.push_back(site);
  }
  // A stable function would not see what another call of the statement writes.
  const bool has_stable =
      std::ranges::any_of(sites, [](const CallSite* site) { return !site->routine->is_volatile; });
  for (CallSite* site : sites) {
    site->is_certain = reach_of_step_ == Reach::kWrites;
    site->reach = std::min(reach_of_step_, has_stable ? Reach::kReads : Reach::kWrites);
  }
  return {.action = *std::move(action), .line = line, .needs = names.needs};
}

Builder::Special Builder::CompileSpecial(const SqlNode& node) {
  switch (node.node_case) {
    case PG_QUERY__NODE__NODE_PARAM_REF: return Column(ColumnNameOf(node).value_or(Name()));
    case PG_QUERY__NODE__NODE_SUB_LINK: return SubqueryOf(*node.sub_link);
    case PG_QUERY__NODE__NODE_FUNC_CALL: return Function(*node.func_call);
    case PG_QUERY__NODE__NODE_NULL_TEST: return WholeRowTest(*node.null_test);
    case PG_QUERY__NODE__NODE_A_INDIRECTION: return FieldOfValue(*node.a_indirection);
    default: return std::nullopt;
  }
}

Builder::Special Builder::Function(const PgQuery__FuncCall& call) {
  ASSIGN_OR_RETURN(std::optional<CallSite> site, CompileCall(call));
  if (site) return CallOf(*std::move(site));
  const Name name = NameParts(call.funcname, call.n_funcname);
  if (name.size() > 1 && name[0] != "pg_catalog") return std::nullopt;
  if (IsAggregate(name.back())) return CompileAggregate(*this, name.back(), call);
  if (name.back() == "to_jsonb" && call.n_args == 1) return WholeRowJson(*call.args[0]);
  if (name.back() == "clock_timestamp")
    return Invalid("clock_timestamp() is not supported; now() is");
  const Model& model = linker.model;
  if ((name.back() == "extract" && model.PostgresIsOlderThan(kFirstWithNumericExtract)) ||
      (name.back() == "random" && model.PostgresIsOlderThan(kFirstWithXoroshiro)))
    return Invalid("{}() is not supported on this version of PostgreSQL", name.back());
  if (name.back() != "random" || call.n_args > 0) return std::nullopt;
  linker.library.uses_random = true;
  return Expression{.op = Op::kOutside,
                    .type = Type{.kind = Kind::kDouble},
                    .is_volatile = true,
                    .column = AddOutside(RandomNumber())};
}

// A row is NULL if all its fields are, and NOT NULL if none is.
Builder::Special Builder::WholeRowTest(const PgQuery__NullTest& test) {
  const std::optional<Name> name = ColumnNameOf(*test.arg);
  if (!name) return std::nullopt;
  ASSIGN_OR_RETURN(const std::optional<Fields> fields, names.ResolveRow(*name));
  if (!fields) return std::nullopt;
  std::vector<Expression> values;
  for (const Field& field : *fields) values.push_back(field.value);
  const size_t nulls = test.nulltesttype == PG_QUERY__NULL_TEST_TYPE__IS_NULL ? values.size() : 0;
  const Type integer{.kind = Kind::kInteger};
  return Comparing(Op::kCompare, Comparison::kEq,
                   Operation(Op::kCountNulls, integer, std::move(values)),
                   Constant(integer, std::to_string(nulls)));
}

Builder::Special Builder::WholeRowJson(const SqlNode& argument) {
  const std::optional<Name> name = ColumnNameOf(argument);
  if (!name) return std::nullopt;
  ASSIGN_OR_RETURN(const std::optional<Fields> fields, names.ResolveRow(*name));
  if (!fields) return std::nullopt;
  std::vector<Expression> arguments;
  for (const Field& field : *fields) {
    if (field.name.empty()) return Invalid("a field of {} has no name", name->back());
    arguments.push_back(Constant({.kind = Kind::kText}, field.name));
    arguments.push_back(field.value);
  }
  return Calling("jsonb_build_object", std::move(arguments));
}

StatusOr<std::optional<CallSite>> Builder::CompileCall(const PgQuery__FuncCall& call) {
  ASSIGN_OR_RETURN(const auto candidates,
                   linker.FindFunctions(NameParts(call.funcname, call.n_funcname), session));
  if (candidates.empty()) return std::nullopt;
  if (call.over != nullptr || call.agg_filter != nullptr || call.agg_star != 0 ||
      call.func_variadic != 0)
    return Invalid("OVER, FILTER and VARIADIC are not supported");
  Fields arguments;
  for (const SqlNode* node : Nodes(call.args, call.n_args)) {
    const bool is_named = node->node_case == PG_QUERY__NODE__NODE_NAMED_ARG_EXPR;
    ASSIGN_OR_RETURN(Expression value, Compile(is_named ? *node->named_arg_expr->arg : *node));
    if (value.type.Element().IsText() &&
        CollationOf(value).value_or(*words_.collation) != words_.collation)
      return Invalid("an argument with a collation of its own is not supported");
    arguments.push_back(
        {.name = is_named ? node->named_arg_expr->name : "", .value = std::move(value)});
  }
  ASSIGN_OR_RETURN(Overload chosen, ChooseOverload(candidates, arguments));
  if (std::ranges::count(chosen.function->executors(), session.role) == 0)
    return Invalid("role {} may not call {}", session.role, chosen.function->name());
  CallSite site{.routine = &linker.RoutineFor(*chosen.function, session),
                .arguments = std::move(chosen.arguments)};
  // PostgreSQL may put a SQL function's body in its place, and then skips an argument that is not
  // used.
  const auto is_volatile = [](const Field& argument) { return argument.value.IsRandom(); };
  if (site.routine->is_sql && std::ranges::any_of(arguments, is_volatile))
    return Invalid("a volatile argument of a SQL function is not supported");
  return site;
}

StatusOr<Expression> Builder::CallOf(CallSite site) {
  const Routine& callee = *site.routine;
  if (callee.returns_set)
    return Invalid("{}() returns a set, which is supported only in FROM", callee.name);
  const bool is_scalar =
      !callee.returns_row && !callee.results.empty() && !callee.results[0].type.IsOpaque();
  return ResultOf(std::move(site),
                  is_scalar ? callee.results[0].type : Type{.kind = Kind::kStructured});
}

StatusOr<std::optional<Fields>> Builder::CompileCallForRow(const PgQuery__FuncCall& call) {
  ASSIGN_OR_RETURN(std::optional<CallSite> site, CompileCall(call));
  if (!site || !site->routine->returns_row || site->routine->returns_set) return std::nullopt;
  site->first_slot = NextSlot();
  Fields fields;
  for (const cellsync::Column& result : site->routine->results)
    fields.push_back({.name = result.name, .value = NewSlot(result.type)});
  if (fields.empty()) return std::nullopt;
  fields[0].value = ResultOf(*std::move(site), fields[0].value.type);
  return fields;
}

// `(hero).name` and `(hero_of(7)).name`.
Builder::Special Builder::FieldOfValue(const PgQuery__AIndirection& node) {
  if (node.n_indirection != 1 || node.indirection[0]->node_case != PG_QUERY__NODE__NODE_STRING)
    return std::nullopt;
  const std::string field = node.indirection[0]->string->sval;
  if (const std::optional<Name> name = ColumnNameOf(*node.arg)) {
    ASSIGN_OR_RETURN(const std::optional<Fields> fields, names.ResolveRow(*name));
    if (!fields || std::ranges::count(*fields, field, &Field::name) != 1) return std::nullopt;
    const Expression& value = std::ranges::find(*fields, field, &Field::name)->value;
    return value.type.IsOpaque() ? std::nullopt : std::optional(value);
  }
  if (node.arg->node_case != PG_QUERY__NODE__NODE_FUNC_CALL) return std::nullopt;
  ASSIGN_OR_RETURN(std::optional<CallSite> site, CompileCall(*node.arg->func_call));
  if (!site || !site->routine->returns_row || site->routine->returns_set) return std::nullopt;
  const std::vector<cellsync::Column>& results = site->routine->results;
  const auto result = std::ranges::find(results, field, &cellsync::Column::name);
  if (result == results.end() || result->type.IsOpaque()) return std::nullopt;
  site->field = result - results.begin();
  return ResultOf(*std::move(site), result->type);
}

Expression Builder::ResultOf(CallSite site, const Type& type) {
  Expression call{.op = Op::kOutside,
                  .type = type,
                  .is_volatile = site.routine->is_volatile,
                  .is_collated = type.Element().IsText(),
                  .collation = words_.collation.value_or(Collation())};
  for (const std::optional<Expression>& argument : site.arguments) {
    if (argument) call.operands.push_back(*argument);
  }
  call.column = AddOutside(std::move(site));
  return call;
}

StatusOr<Expression> Builder::SubqueryOf(const PgQuery__SubLink& link) {
  using Gives = Subquery::Gives;
  const bool is_any = link.sub_link_type == PG_QUERY__SUB_LINK_TYPE__ANY_SUBLINK;
  const bool is_quantified = is_any || link.sub_link_type == PG_QUERY__SUB_LINK_TYPE__ALL_SUBLINK;
  Gives gives = is_quantified || link.sub_link_type == PG_QUERY__SUB_LINK_TYPE__ARRAY_SUBLINK
                    ? Gives::kArray
                    : Gives::kValue;
  if (link.sub_link_type == PG_QUERY__SUB_LINK_TYPE__EXISTS_SUBLINK) gives = Gives::kExists;
  LimitReach(Reach::kReads);
  const size_t first_slot = NextSlot();
  ASSIGN_OR_RETURN(Selection selection, CompileSelect(*this, *link.subselect->select_stmt));
  Expression result{.op = Op::kOutside, .type = Type{.kind = Kind::kBoolean}};
  if (gives == Gives::kExists) {
    selection.query.outputs.clear();
  } else {
    if (selection.fields.size() != 1) return Invalid("a subquery must have one column");
    const Expression& output = selection.fields[0].value;
    if (output.type.IsOpaque() || (gives == Gives::kArray && output.type.array))
      return Invalid("a subquery of that type is not supported");
    result.type = output.type;
    result.type.array = output.type.array || gives == Gives::kArray;
    result.is_collated = output.type.Element().IsText();
    result.collation = CollationOf(output).value_or(words_.collation.value_or(Collation()));
  }
  ForEachExpression(routine, selection.query, [&](const Expression& inner) {
    result.is_volatile = result.is_volatile || inner.IsRandom();
    Columns slots;
    inner.CollectColumns(slots);
    for (const size_t slot : slots) {
      if (slot < first_slot)
        result.operands.push_back(
            {.op = Op::kColumn, .type = Type{.kind = Kind::kInteger}, .column = slot});
    }
  });
  result.column = AddOutside(Subquery{.gives = gives, .query = std::move(selection.query)});
  if (!is_quantified) return result;
  const Name sign = NameParts(link.oper_name, link.n_oper_name);
  const std::optional<Comparison> comparison =
      sign.empty() ? Comparison::kEq : ComparisonNamed(sign[0]);
  if (!comparison) return Invalid("that operator is not supported for a subquery");
  ASSIGN_OR_RETURN(Expression tested, Compile(*link.testexpr));
  return Comparing(is_any ? Op::kAny : Op::kAll, *comparison, std::move(tested), std::move(result));
}

}  // namespace cellsync::routine
