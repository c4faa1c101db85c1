#include "core/routines/from_compiler.h"

#include <algorithm>

#include "core/routines/access.h"
#include "core/routines/row_functions.h"
#include "core/routines/select_compiler.h"
#include "core/sql/typing.h"

namespace cellsync::routine {
namespace {

Status Rename(Range& range, const PgQuery__Alias* alias) {
  if (alias == nullptr) return OkStatus();
  range.alias = alias->aliasname;
  const Name names = NameParts(alias->colnames, alias->n_colnames);
  if (names.size() > range.fields.size() || (!names.empty() && !range.uncached.empty()))
    return Invalid("{} has too many names for its columns", range.alias);
  for (size_t i = 0; i < names.size(); ++i) range.fields[i].name = names[i];
  return OkStatus();
}

}  // namespace

FromCompiler::FromCompiler(Builder& builder, Query& query)
    : builder_(builder),
      query_(query),
      ranges_(builder.names.levels.emplace_back()),
      outer_aggregating_(std::exchange(builder.aggregating, nullptr)),
      outer_first_slot_(std::exchange(builder.first_aggregated_slot, builder.NextSlot())) {}

FromCompiler::~FromCompiler() {
  builder_.names.levels.pop_back();
  builder_.aggregating = outer_aggregating_;
  builder_.first_aggregated_slot = outer_first_slot_;
}

StatusOr<const Table*> FromCompiler::AddRange(const PgQuery__RangeVar& relation) {
  const Name name = *relation.schemaname != '\0' ? Name{relation.schemaname, relation.relname}
                                                 : Name{relation.relname};
  ASSIGN_OR_RETURN(const Table* table, builder_.linker.FindTable(name, builder_.session));
  if (relation.inh == 0 && table->is_partitioned) return Invalid("ONLY is not supported");
  builder_.LimitReach(Reach::kReads);
  ranges_.push_back({.alias = relation.relname,
                     .fields = builder_.SlotsFor(*table),
                     .uncached = builder_.linker.UncachedColumns(*table)});
  RETURN_IF_ERROR(Rename(ranges_.back(), relation.alias));
  return table;
}

Status FromCompiler::AddTable(const PgQuery__RangeVar& relation) {
  const size_t first_slot = builder_.NextSlot();
  ASSIGN_OR_RETURN(const Table* table, AddRange(relation));
  if (table->is_only_in_postgres) return Invalid("{} is only in PostgreSQL", table->name);
  query_.sources.push_back({.rows = TableAccess{.table = table},
                            .first_slot = first_slot,
                            .width = table->columns.size()});
  return OkStatus();
}

StatusOr<const Table*> FromCompiler::AddTarget(const PgQuery__RangeVar& relation) {
  RETURN_IF_ERROR(AddTable(relation));
  targets_ = 1;
  query_.sources[0].is_target = true;
  return std::get<TableAccess>(query_.sources[0].rows).table;
}

void FromCompiler::HideBefore(size_t count) {
  for (size_t i = 0; i < ranges_.size(); ++i) ranges_[i].is_hidden = i < count;
}

Status FromCompiler::AddItems(std::span<SqlNode* const> items) {
  for (const SqlNode* item : items) RETURN_IF_ERROR(AddItem(*item, ranges_.size()));
  HideBefore(0);
  for (const Range& range : ranges_) {
    if (std::ranges::count(ranges_, range.alias, &Range::alias) > 1)
      return Invalid("{} is in FROM twice", range.alias);
  }
  return OkStatus();
}

Status FromCompiler::AddItem(const SqlNode& item, size_t first_of_join) {
  switch (item.node_case) {
    case PG_QUERY__NODE__NODE_RANGE_VAR: return AddTable(*item.range_var);
    case PG_QUERY__NODE__NODE_JOIN_EXPR: return AddJoin(*item.join_expr, first_of_join);
    case PG_QUERY__NODE__NODE_RANGE_FUNCTION: return AddFunction(*item.range_function);
    case PG_QUERY__NODE__NODE_RANGE_SUBSELECT: return AddSubquery(*item.range_subselect);
    default: return Invalid("this kind of FROM is not supported");
  }
}

Status FromCompiler::AddJoin(const PgQuery__JoinExpr& join, size_t first_of_join) {
  const bool is_outer = join.jointype == PG_QUERY__JOIN_TYPE__JOIN_LEFT;
  if ((!is_outer && join.jointype != PG_QUERY__JOIN_TYPE__JOIN_INNER) || join.is_natural != 0 ||
      join.alias != nullptr || join.rarg->node_case == PG_QUERY__NODE__NODE_JOIN_EXPR)
    return Invalid("only inner and left joins, one after the other, are supported");
  RETURN_IF_ERROR(AddItem(*join.larg, first_of_join));
  RETURN_IF_ERROR(AddItem(*join.rarg, first_of_join));
  ASSIGN_OR_RETURN(std::vector<Expression> conditions, JoinConditions(join, first_of_join));
  ranges_.back().is_outer = query_.sources.back().is_outer = is_outer;
  std::ranges::move(conditions, std::back_inserter(is_outer ? query_.sources.back().join_conditions
                                                            : conditions_));
  return OkStatus();
}

StatusOr<std::vector<Expression>> FromCompiler::JoinConditions(const PgQuery__JoinExpr& join,
                                                               size_t first_of_join) {
  HideBefore(first_of_join);
  std::vector<Expression> conditions;
  if (join.quals != nullptr) {
    ASSIGN_OR_RETURN(Expression condition, builder_.Condition(*join.quals));
    AddConjuncts(std::move(condition), conditions);
  }
  for (const std::string& name : NameParts(join.using_clause, join.n_using_clause)) {
    Range& right = ranges_.back();
    const auto field = std::ranges::find(right.fields, name, &Field::name);
    right.merged.push_back(name);
    ASSIGN_OR_RETURN(const Field left, builder_.names.Resolve({name}));
    const bool is_column = left.value.column >= builder_.first_aggregated_slot;
    if (field == right.fields.end() || !is_column ||
        !IsSameType(left.value.type, field->value.type))
      return Invalid("USING ({}) needs one type on both sides", name);
    ASSIGN_OR_RETURN(conditions.emplace_back(), Comparing(Expression::Op::kCompare, Comparison::kEq,
                                                          left.value, field->value));
    builder_.MarkRead(conditions.back());
  }
  return conditions;
}

Status FromCompiler::AddSource(Source source, Range range, const PgQuery__Alias* alias) {
  source.first_slot = builder_.NextSlot();
  source.width = range.fields.size();
  range.fields = builder_.SlotsLike(range.fields);
  if (range.is_scalar && range.fields[0].name.empty())
    range.fields[0].name = alias != nullptr ? alias->aliasname : range.alias;
  RETURN_IF_ERROR(Rename(range, alias));
  query_.sources.push_back(std::move(source));
  ranges_.push_back(std::move(range));
  return OkStatus();
}

Status FromCompiler::AddFunction(const PgQuery__RangeFunction& item) {
  const SqlNode& node = *item.functions[0]->list->items[0];
  if (item.ordinality != 0 || item.is_rowsfrom != 0 || item.n_coldeflist > 0 ||
      node.node_case != PG_QUERY__NODE__NODE_FUNC_CALL)
    return Invalid("WITH ORDINALITY, ROWS FROM and lists of columns' types are not supported");
  return AddCall(*node.func_call, item.alias);
}

StatusOr<Field> FromCompiler::AddOutputOfRows(const PgQuery__FuncCall& call) {
  RETURN_IF_ERROR(AddCall(call, nullptr));
  Range& range = ranges_.back();
  if (!range.is_scalar) return Invalid("{}() is supported only in FROM", range.alias);
  range.is_hidden = true;
  return Field{.name = range.alias, .value = range.fields[0].value};
}

Status FromCompiler::AddCall(const PgQuery__FuncCall& call, const PgQuery__Alias* alias) {
  HideBefore(targets_);
  const Name name = NameParts(call.funcname, call.n_funcname);
  ASSIGN_OR_RETURN(std::optional<CallSite> site, builder_.CompileCall(call));
  Source source{.rows = RowCall()};
  std::vector<Column> columns;
  bool is_scalar = false;
  if (site) {
    columns = site->routine->results;
    if (columns.empty()) return Invalid("{}() returns void", name.back());
    is_scalar = !site->routine->returns_row;
    source.rows = RoutineCall{.site = builder_.AddOutside(*std::move(site))};
  } else {
    RowCall row_call{.function = name.size() == 1 || name[0] == "pg_catalog"
                                     ? FindRowFunction(name.back())
                                     : nullptr};
    if (row_call.function == nullptr) return Invalid("{}() is not supported in FROM", name.back());
    for (const SqlNode* argument : Nodes(call.args, call.n_args)) {
      ASSIGN_OR_RETURN(row_call.arguments.emplace_back(), builder_.Compile(*argument));
    }
    const auto described = row_call.function->compile(row_call.arguments);
    if (!described.ok()) return Within(name.back() + "()", described.status());
    columns = *described;
    is_scalar = columns.size() == 1;
    builder_.LimitReach(Reach::kReads);
    source.rows = std::move(row_call);
  }
  // Only a call that is all of FROM is made exactly once.
  if (!query_.sources.empty()) builder_.LimitReach(Reach::kReads);
  Range range{.alias = name.back(), .is_scalar = is_scalar};
  for (const Column& column : columns)
    range.fields.push_back({.name = column.name, .value = Constant(column.type, {})});
  return AddSource(std::move(source), std::move(range), alias);
}

Status FromCompiler::AddSubquery(const PgQuery__RangeSubselect& item) {
  if (item.lateral != 0) return Invalid("LATERAL is not supported");
  HideBefore(ranges_.size());
  builder_.LimitReach(Reach::kReads);
  ASSIGN_OR_RETURN(Selection selection, CompileSelect(builder_, *item.subquery->select_stmt));
  return AddSource({.rows = std::make_shared<Query>(std::move(selection.query))},
                   {.alias = "", .fields = std::move(selection.fields)}, item.alias);
}

Status FromCompiler::Finish(const SqlNode* where) {
  if (where != nullptr) {
    ASSIGN_OR_RETURN(Expression condition, builder_.Condition(*where));
    AddConjuncts(std::move(condition), conditions_);
  }
  if (query_.sources.size() > 1 || !conditions_.empty()) builder_.LimitReach(Reach::kReads);
  RETURN_IF_ERROR(
      PlanJoins(builder_.linker.model, builder_.routine, query_, std::move(conditions_)));
  for (const Source& source : query_.sources) {
    if (const auto* access = std::get_if<TableAccess>(&source.rows))
      Foresee(*access, builder_.routine);
  }
  return OkStatus();
}

}  // namespace cellsync::routine
