#include "core/routines/select_compiler.h"

#include <algorithm>

#include "core/routines/from_compiler.h"
#include "core/routines/row_functions.h"
#include "core/sql/typing.h"

namespace cellsync::routine {
namespace {

using Op = Expression::Op;

std::string NameOf(const SqlNode& node) {
  switch (node.node_case) {
    case PG_QUERY__NODE__NODE_COLUMN_REF: return ColumnNameOf(node).value_or(Name{""}).back();
    case PG_QUERY__NODE__NODE_FUNC_CALL:
      return NameParts(node.func_call->funcname, node.func_call->n_funcname).back();
    case PG_QUERY__NODE__NODE_TYPE_CAST: return NameOf(*node.type_cast->arg);
    case PG_QUERY__NODE__NODE_COALESCE_EXPR: return "coalesce";
    default: return "";
  }
}

// The output that ORDER BY or GROUP BY names by its number or its name. Null if it is an
// expression.
StatusOr<const Field*> OutputNamed(const Fields& outputs, const SqlNode& node) {
  if (node.node_case == PG_QUERY__NODE__NODE_A_CONST) {
    const bool is_number = node.a_const->val_case == PG_QUERY__A__CONST__VAL_IVAL;
    const int number = is_number ? node.a_const->ival->ival : 0;
    if (number < 1 || number > std::ssize(outputs))
      return Invalid("there is no such column to sort or group by");
    return &outputs[number - 1];
  }
  const Name name = ColumnNameOf(node).value_or(Name());
  const auto count = name.size() == 1 ? std::ranges::count(outputs, name[0], &Field::name) : 0;
  if (count > 1) return Invalid("{} is ambiguous", name[0]);
  return count == 1 ? &*std::ranges::find(outputs, name[0], &Field::name) : nullptr;
}

Status CompileOrder(Builder& builder, const PgQuery__SelectStmt& select, Selection& selection) {
  for (const SqlNode* node : Nodes(select.sort_clause, select.n_sort_clause)) {
    ASSIGN_OR_RETURN(const Field* output, OutputNamed(selection.fields, *node->sort_by->node));
    ASSIGN_OR_RETURN(Expression value,
                     output != nullptr ? output->value : builder.Compile(*node->sort_by->node));
    const auto is_random = [](const Field& field) { return field.value.IsRandom(); };
    if (value.IsRandom() && std::ranges::any_of(selection.fields, is_random))
      return Invalid("sorting by a volatile output is not supported");
    ASSIGN_OR_RETURN(selection.query.order.emplace_back(),
                     SortKeyOf(*node->sort_by, std::move(value)));
  }
  return OkStatus();
}

Status CompileGroups(Builder& builder, const PgQuery__SelectStmt& select, Selection& selection) {
  Query& query = selection.query;
  for (const SqlNode* node : Nodes(select.group_clause, select.n_group_clause)) {
    ASSIGN_OR_RETURN(const Field* output, node->node_case == PG_QUERY__NODE__NODE_A_CONST
                                              ? OutputNamed(selection.fields, *node)
                                              : nullptr);
    ASSIGN_OR_RETURN(Expression value, output != nullptr ? output->value : builder.Compile(*node));
    const bool is_aggregate =
        std::ranges::count(query.aggregates, value.column, &Aggregate::slot) > 0;
    if (value.op != Op::kColumn || is_aggregate || value.type.Element().Is(Kind::kJson))
      return Invalid("GROUP BY is supported only for columns");
    query.group_by.push_back(std::move(value));
  }
  if (select.having_clause != nullptr) {
    ASSIGN_OR_RETURN(query.having, builder.Condition(*select.having_clause));
  }
  query.is_grouped = query.is_grouped || query.having || !query.group_by.empty();
  return OkStatus();
}

Status CheckGrouped(const Query& query) {
  Columns slots;
  for (const Expression& output : query.outputs) output.CollectColumns(slots);
  for (const SortKey& key : query.order) key.value.CollectColumns(slots);
  if (query.having) query.having->CollectColumns(slots);
  for (const size_t slot : slots) {
    const auto has_it = [&](const Source& source) {
      return slot >= source.first_slot && slot < source.first_slot + source.width;
    };
    if (std::ranges::any_of(query.sources, has_it) &&
        std::ranges::count(query.group_by, slot, &Expression::column) == 0)
      return Invalid("a column is neither in GROUP BY nor in an aggregate");
  }
  return OkStatus();
}

StatusOr<std::optional<Expression>> CompileCount(Builder& builder, const SqlNode* node) {
  if (node == nullptr) return std::nullopt;
  const size_t first_slot = builder.NextSlot();
  ASSIGN_OR_RETURN(Expression count, builder.Compile(*node));
  Columns slots;
  count.CollectColumns(slots);
  if (std::ranges::any_of(slots, [&](size_t slot) {
        return slot >= builder.first_aggregated_slot && slot < first_slot;
      }))
    return Invalid("LIMIT and OFFSET cannot have columns");
  return AssignedTo({.kind = Kind::kBigint}, std::move(count));
}

// Only one event runs at a time, so a lock matters only where PostgreSQL refuses it.
Status CheckLocks(const Builder& builder, const PgQuery__SelectStmt& select, const Query& query) {
  for (const SqlNode* node : Nodes(select.locking_clause, select.n_locking_clause)) {
    const auto is_plain_table = [](const Source& source) {
      return !source.is_outer && std::holds_alternative<TableAccess>(source.rows);
    };
    const auto is_here = [&](const SqlNode* locked) {
      return std::ranges::count(builder.names.levels.back(), locked->range_var->relname,
                                &Range::alias) > 0;
    };
    if (query.is_grouped || !builder.routine.is_volatile ||
        !std::ranges::all_of(query.sources, is_plain_table) ||
        !std::ranges::all_of(
            Nodes(node->locking_clause->locked_rels, node->locking_clause->n_locked_rels), is_here))
      return Invalid("FOR UPDATE is not supported here");
  }
  return OkStatus();
}

Status CheckForm(const PgQuery__SelectStmt& select) {
  if (select.with_clause != nullptr) return Invalid("WITH is not supported");
  if (select.op != PG_QUERY__SET_OPERATION__SETOP_NONE)
    return Invalid("UNION, INTERSECT and EXCEPT are not supported");
  if (select.n_distinct_clause > 0) return Invalid("DISTINCT is not supported");
  if (select.n_values_lists > 0) return Invalid("VALUES is supported only in INSERT");
  if (select.into_clause != nullptr || select.n_window_clause > 0 ||
      select.limit_option == PG_QUERY__LIMIT_OPTION__LIMIT_OPTION_WITH_TIES)
    return Invalid("this kind of SELECT is not supported");
  return OkStatus();
}

bool GivesRows(const SqlNode* target) {
  const SqlNode& value = *target->res_target->val;
  return value.node_case == PG_QUERY__NODE__NODE_FUNC_CALL &&
         FindRowFunction(NameOf(value)) != nullptr;
}

// `rows` is what the target numbered `giver` gives.
StatusOr<Fields> CompileOutputsAround(Builder& builder, std::span<SqlNode* const> targets,
                                      size_t giver, Field rows) {
  ASSIGN_OR_RETURN(Fields outputs, CompileOutputs(builder, targets.first(giver)));
  if (const char* alias = targets[giver]->res_target->name; *alias != '\0') rows.name = alias;
  outputs.push_back(std::move(rows));
  ASSIGN_OR_RETURN(const Fields later, CompileOutputs(builder, targets.subspan(giver + 1)));
  outputs.insert(outputs.end(), later.begin(), later.end());
  if (std::ranges::any_of(outputs, &Expression::IsRandom, &Field::value))
    return Invalid("a volatile output beside one that gives rows is not supported");
  return outputs;
}

void ForEachOfSource(const Routine& routine, const Source& source,
                     const std::function<void(const Expression&)>& visit) {
  std::ranges::for_each(source.join_conditions, visit);
  std::ranges::for_each(source.filters, visit);
  if (const auto* call = std::get_if<RowCall>(&source.rows))
    std::ranges::for_each(call->arguments, visit);
  if (const auto* inner = std::get_if<std::shared_ptr<Query>>(&source.rows))
    ForEachExpression(routine, **inner, visit);
  if (const auto* call = std::get_if<RoutineCall>(&source.rows)) {
    const auto& site = std::get<CallSite>(routine.outsides[call->site]);
    visit({.is_volatile = site.routine->is_volatile});
    for (const std::optional<Expression>& argument : site.arguments) {
      if (argument) visit(*argument);
    }
  }
}

}  // namespace

StatusOr<SortKey> SortKeyOf(const PgQuery__SortBy& sort, Expression value) {
  if (sort.sortby_dir == PG_QUERY__SORT_BY_DIR__SORTBY_USING)
    return Invalid("ORDER BY with USING is not supported");
  RETURN_IF_ERROR(CheckOrderable(value));
  return SortKey{.value = std::move(value),
                 .descending = IsDescending(sort),
                 .nulls_first = HasNullsFirst(sort)};
}

StatusOr<Fields> CompileOutputs(Builder& builder, std::span<SqlNode* const> targets) {
  Fields outputs;
  for (const SqlNode* node : targets) {
    const PgQuery__ResTarget& target = *node->res_target;
    const std::optional<Name> name = ColumnNameOf(*target.val);
    if (name && name->back() == "*") {
      ASSIGN_OR_RETURN(const Fields fields, builder.names.Expand(*name));
      for (const Field& field : fields) builder.MarkRead(field.value);
      outputs.insert(outputs.end(), fields.begin(), fields.end());
      continue;
    }
    ASSIGN_OR_RETURN(Expression value, builder.Compile(*target.val));
    const auto plain = name ? builder.names.Resolve(*name) : Field();
    outputs.push_back({.name = *target.name != '\0' ? target.name : NameOf(*target.val),
                       .value = std::move(value),
                       .has_domain = plain.ok() && plain->has_domain});
  }
  return outputs;
}

StatusOr<Selection> CompileSelect(Builder& builder, const PgQuery__SelectStmt& select) {
  RETURN_IF_ERROR(CheckForm(select));
  Selection selection;
  Query& query = selection.query;
  FromCompiler from(builder, query);
  RETURN_IF_ERROR(from.AddItems(Nodes(select.from_clause, select.n_from_clause)));
  const std::span<SqlNode* const> targets(select.target_list, select.n_target_list);
  const auto giver = std::ranges::find_if(targets, GivesRows);
  std::optional<Field> rows;
  if (giver != targets.end()) {
    if (select.n_from_clause + select.n_group_clause > 0 || select.where_clause != nullptr)
      return Invalid("{}() is supported in FROM, and in a SELECT that has no FROM or WHERE",
                     NameOf(*(*giver)->res_target->val));
    ASSIGN_OR_RETURN(rows, from.AddOutputOfRows(*(*giver)->res_target->val->func_call));
  }
  RETURN_IF_ERROR(from.Finish(select.where_clause));
  ASSIGN_OR_RETURN(query.offset, CompileCount(builder, select.limit_offset));
  ASSIGN_OR_RETURN(query.limit, CompileCount(builder, select.limit_count));

  const size_t outsides = builder.routine.outsides.size();
  builder.aggregating = &query;
  ASSIGN_OR_RETURN(selection.fields,
                   rows ? CompileOutputsAround(builder, targets, giver - targets.begin(), *rows)
                        : CompileOutputs(builder, targets));
  for (const Field& field : selection.fields) query.outputs.push_back(field.value);
  RETURN_IF_ERROR(CompileOrder(builder, select, selection));
  RETURN_IF_ERROR(CompileGroups(builder, select, selection));
  const bool calls_for_each_row =
      !query.sources.empty() && builder.routine.outsides.size() > outsides;
  if (calls_for_each_row || query.limit || query.offset || query.is_grouped)
    builder.LimitReach(Reach::kReads);
  if (query.is_grouped) RETURN_IF_ERROR(CheckGrouped(query));
  RETURN_IF_ERROR(CheckLocks(builder, select, query));
  return selection;
}

void ForEachExpression(const Routine& routine, const Query& query,
                       const std::function<void(const Expression&)>& visit) {
  for (const auto* list : {&query.filters, &query.group_by, &query.outputs})
    std::ranges::for_each(*list, visit);
  for (const auto* single : {&query.having, &query.offset, &query.limit}) {
    if (*single) visit(**single);
  }
  std::ranges::for_each(query.order, visit, &SortKey::value);
  for (const Source& source : query.sources) ForEachOfSource(routine, source, visit);
  for (const Aggregate& aggregate : query.aggregates) {
    std::ranges::for_each(aggregate.arguments, visit);
    std::ranges::for_each(aggregate.order, visit, &SortKey::value);
    if (aggregate.filter) visit(*aggregate.filter);
  }
}

}  // namespace cellsync::routine
