#include "core/query/select.h"

#include <algorithm>

#include "core/sql/compile.h"
#include "core/sql/typing.h"
#include "core/values/json.h"

namespace cellsync {
namespace {

using What = Select::Output::What;
using Name = std::vector<std::string>;

Status RefuseUnsupported(const PgQuery__SelectStmt& select) {
  const std::vector<std::pair<bool, const char*>> clauses = {
      {select.op != PG_QUERY__SET_OPERATION__SETOP_NONE, "UNION, INTERSECT and EXCEPT"},
      {select.n_distinct_clause > 0, "DISTINCT"},
      {select.n_group_clause > 0 || select.having_clause != nullptr,
       "GROUP BY and HAVING (a counter keeps totals by group)"},
      {select.with_clause != nullptr, "WITH"},
      {select.into_clause != nullptr, "INTO"},
      {select.n_window_clause > 0, "WINDOW"},
      {select.n_locking_clause > 0, "FOR UPDATE"},
      {select.limit_option == PG_QUERY__LIMIT_OPTION__LIMIT_OPTION_WITH_TIES, "WITH TIES"},
      {select.n_from_clause == 0 || select.n_target_list == 0,
       "a SELECT without a table or a column"}};
  for (const auto& [present, name] : clauses) {
    if (present) return Invalid("query does not support {}", name);
  }
  return OkStatus();
}

Name NameOf(const SqlNode& reference) {
  return NameParts(reference.column_ref->fields, reference.column_ref->n_fields);
}

class Binder {
 public:
  Binder(const Model& model, const QueryInput& input) : model_(model), input_(input) {
    words_.special = [this](const SqlNode& node) { return Parameter(node); };
    words_.column = [this](const Name& name) { return ColumnNamed(name); };
  }

  StatusOr<Select> Bind(const PgQuery__SelectStmt& syntax) {
    RETURN_IF_ERROR(RefuseUnsupported(syntax));
    for (const SqlNode* item : Nodes(syntax.from_clause, syntax.n_from_clause))
      RETURN_IF_ERROR(AddFrom(*item));
    RETURN_IF_ERROR(AddCondition(syntax.where_clause));
    for (const SqlNode* target : Nodes(syntax.target_list, syntax.n_target_list))
      RETURN_IF_ERROR(AddOutput(*target->res_target));
    if (std::ranges::any_of(select_.outputs,
                            [&](const Select::Output& output) {
                              return (output.what != What::kColumn) != select_.Aggregates();
                            }) ||
        (select_.Aggregates() && syntax.n_sort_clause > 0)) {
      return Invalid("count and sum cannot stand beside plain columns or ORDER BY");
    }
    for (const SqlNode* key : Nodes(syntax.sort_clause, syntax.n_sort_clause))
      RETURN_IF_ERROR(AddSortKey(*key->sort_by));
    ASSIGN_OR_RETURN(select_.limit, Count(syntax.limit_count));
    ASSIGN_OR_RETURN(const auto offset, Count(syntax.limit_offset));
    select_.offset = offset.value_or(0);
    if (last_parameter_ < input_.arguments.size())
      return Invalid("the query has no ${} for its last argument", input_.arguments.size());
    return std::move(select_);
  }

 private:
  StatusOr<std::optional<Expression>> Parameter(const SqlNode& node) {
    if (node.node_case != PG_QUERY__NODE__NODE_PARAM_REF) return std::nullopt;
    const auto number = static_cast<size_t>(node.param_ref->number);
    if (number < 1 || number > input_.arguments.size())
      return Invalid("there is no argument for ${}", number);
    const Value& argument = input_.arguments[number - 1];
    last_parameter_ = std::max(last_parameter_, number);
    argument_bytes_ += ValueView(argument).value_or("").size();
    if (argument_bytes_ > kMaxValueBytes)
      return TooLarge("with its arguments, the query is longer than {} bytes", kMaxValueBytes);
    if (argument && !IsStorableText(*argument))
      return Invalid("argument ${} is not UTF-8 text", number);
    return Literal(argument);
  }

  const Table* TableNamed(const PgQuery__RangeVar& name) const {
    const std::string schema = name.schemaname;
    if (schema.empty()) return model_.FindTable(name.relname);
    const auto found = std::ranges::find_if(model_.tables, [&](const Table& table) {
      std::string bare = table.sql_name;
      std::erase(bare, '"');
      return bare == schema + "." + name.relname;
    });
    return found == model_.tables.end() ? nullptr : &*found;
  }

  Status AddFrom(const SqlNode& item) {
    if (item.node_case == PG_QUERY__NODE__NODE_JOIN_EXPR) {
      const PgQuery__JoinExpr& join = *item.join_expr;
      if (join.jointype != PG_QUERY__JOIN_TYPE__JOIN_INNER || join.is_natural != 0 ||
          join.n_using_clause > 0 || join.alias != nullptr) {
        return Invalid("the only join that query supports is an inner JOIN ... ON");
      }
      RETURN_IF_ERROR(AddFrom(*join.larg));
      RETURN_IF_ERROR(AddFrom(*join.rarg));
      return AddCondition(join.quals);
    }
    if (item.node_case != PG_QUERY__NODE__NODE_RANGE_VAR) return Invalid("FROM takes only tables");
    const PgQuery__RangeVar& name = *item.range_var;
    const Table* table = TableNamed(name);
    if (input_.check_access)
      RETURN_IF_ERROR(input_.check_access(table != nullptr ? table->name : name.relname));
    if (table == nullptr) return Invalid("{}", model_.NoSuchTable(name.relname));
    if (table->is_only_in_postgres) return Invalid("{}", table->NotInRedis());
    if (select_.from.size() == 2) return Invalid("query joins two tables at most");
    if (name.alias != nullptr && name.alias->n_colnames > 0)
      return Invalid("columns cannot be renamed in FROM");
    const std::string alias = name.alias != nullptr ? name.alias->aliasname : name.relname;
    if (!select_.from.empty() && select_.from[0].alias == alias)
      return Invalid("{} stands twice in FROM; give one an alias", Quoted(alias));
    select_.from.push_back(
        {.table = table,
         .alias = alias,
         .first_column = select_.from.empty() ? 0 : select_.from[0].table->columns.size()});
    words_.types.insert(table->own_types.begin(), table->own_types.end());
    return OkStatus();
  }

  // The tables that a column's name, or a star, may belong to.
  StatusOr<std::vector<const Select::From*>> Scope(const Name& name) const {
    std::vector<const Select::From*> tables;
    for (const Select::From& from : select_.from) {
      if (name.size() == 1 || name[name.size() - 2] == from.alias) tables.push_back(&from);
    }
    if (tables.empty()) return Invalid("FROM has no {}", Quoted(name[name.size() - 2]));
    return tables;
  }

  StatusOr<Expression> ColumnNamed(const Name& name) const {
    ASSIGN_OR_RETURN(const auto tables, Scope(name));
    std::optional<Expression> found;
    for (const Select::From* from : tables) {
      const auto column = from->table->FindColumn(name.back());
      if (!column) continue;
      if (found) return Invalid("both tables have a column {}; say which", Quoted(name.back()));
      found = from->table->ColumnExpression(*column);
      found->column += from->first_column;
      found->collation.byte_order = true;
    }
    if (!found) return Invalid("{}", tables[0]->table->NoSuchColumn(name.back()));
    return *std::move(found);
  }

  StatusOr<size_t> PlainColumn(const SqlNode& node, std::string_view place) const {
    ASSIGN_OR_RETURN(const Expression expression, Compile(node, words_));
    if (expression.op != Expression::Op::kColumn) return Invalid("{} takes only a column", place);
    return expression.column;
  }

  Status AddCondition(const SqlNode* node) {
    if (node == nullptr) return OkStatus();
    ASSIGN_OR_RETURN(Expression condition, Compile(*node, words_));
    ASSIGN_OR_RETURN(condition,
                     CastTo({.kind = Kind::kBoolean}, FoldedInUtc(std::move(condition))));
    AddConjuncts(std::move(condition), select_.conditions);
    std::erase_if(select_.conditions, [](const Expression& part) {
      return part.op == Expression::Op::kConstant && part.constant == "true";
    });
    return OkStatus();
  }

  Status AddOutput(const PgQuery__ResTarget& target) {
    const SqlNode& node = *target.val;
    if (node.node_case == PG_QUERY__NODE__NODE_COLUMN_REF && NameOf(node).back() == "*") {
      ASSIGN_OR_RETURN(const auto tables, Scope(NameOf(node)));
      for (const Select::From* from : tables) {
        for (size_t i = 0; i < from->table->columns.size(); ++i) {
          select_.outputs.push_back(
              {.column = from->first_column + i, .shown = from->table->columns[i]});
        }
      }
      return OkStatus();
    }
    Select::Output output;
    if (node.node_case == PG_QUERY__NODE__NODE_FUNC_CALL) {
      ASSIGN_OR_RETURN(output, Aggregate(*node.func_call));
    } else {
      ASSIGN_OR_RETURN(output.column,
                       PlainColumn(node, "besides *, count(*) and sum(column), SELECT"));
      output.shown = select_.ColumnAt(output.column);
    }
    if (*target.name != '\0') output.shown.name = target.name;
    select_.outputs.push_back(std::move(output));
    return OkStatus();
  }

  StatusOr<Select::Output> Aggregate(const PgQuery__FuncCall& call) const {
    const std::string name = NameParts(call.funcname, call.n_funcname).back();
    const bool plain = call.agg_distinct == 0 && call.agg_filter == nullptr && call.over == nullptr;
    if (plain && name == "count" && call.agg_star != 0) {
      return Select::Output{.what = What::kCount,
                            .shown = {.name = name, .type = {.kind = Kind::kBigint}}};
    }
    if (!plain || name != "sum" || call.n_args != 1)
      return Invalid("the only functions that SELECT takes are count(*) and sum(column)");
    ASSIGN_OR_RETURN(const size_t column, PlainColumn(*call.args[0], "sum"));
    const Type& type = select_.ColumnAt(column).type;
    if (!type.IsExact())
      return Invalid("only integers and numerics add up exactly, not {}", type.Name());
    return Select::Output{.what = What::kSum,
                          .column = column,
                          .shown = {.name = name, .type = {.kind = Kind::kNumeric}}};
  }

  // As in PostgreSQL, a bare name or a number means an output before it means a column.
  StatusOr<size_t> SortColumn(const SqlNode& node) const {
    if (node.node_case == PG_QUERY__NODE__NODE_A_CONST &&
        node.a_const->val_case == PG_QUERY__A__CONST__VAL_IVAL) {
      const int place = node.a_const->ival->ival;
      if (place < 1 || place > std::ssize(select_.outputs))
        return Invalid("ORDER BY {} is not in the select list", place);
      return select_.outputs[place - 1].column;
    }
    std::optional<size_t> named;
    for (const Select::Output& output : select_.outputs) {
      if (node.node_case != PG_QUERY__NODE__NODE_COLUMN_REF ||
          NameOf(node) != Name{output.shown.name})
        continue;
      if (named && named != output.column)
        return Invalid("ORDER BY {} is ambiguous", Quoted(output.shown.name));
      named = output.column;
    }
    if (named) return *named;
    return PlainColumn(node, "ORDER BY");
  }

  Status AddSortKey(const PgQuery__SortBy& key) {
    if (key.sortby_dir == PG_QUERY__SORT_BY_DIR__SORTBY_USING)
      return Invalid("query does not support ORDER BY ... USING");
    ASSIGN_OR_RETURN(const size_t column, SortColumn(*key.node));
    if (select_.ColumnAt(column).type.Element().IsJson()) return Invalid("JSON cannot be ordered");
    if (select_.ColumnAt(column).type.IsOpaque())
      return Invalid("only PostgreSQL can order column {}", Quoted(select_.ColumnAt(column).name));
    select_.order.push_back(
        {.column = column, .descending = IsDescending(key), .nulls_first = HasNullsFirst(key)});
    return OkStatus();
  }

  StatusOr<std::optional<int64_t>> Count(const SqlNode* node) const {
    if (node == nullptr) return std::nullopt;
    ASSIGN_OR_RETURN(Expression count, Compile(*node, words_));
    ASSIGN_OR_RETURN(count, CastTo({.kind = Kind::kBigint}, std::move(count)));
    const auto number = ToNumber(count.constant.value_or(""));
    if (count.op != Expression::Op::kConstant || number.value_or(0) < 0)
      return Invalid("LIMIT and OFFSET take a number that is not negative");
    return number;
  }

  const Model& model_;
  const QueryInput& input_;
  size_t last_parameter_ = 0;
  size_t argument_bytes_ = 0;
  Select select_;
  Vocabulary words_;
};

}  // namespace

std::vector<Column> Select::ShownColumns() const {
  std::vector<Column> columns;
  columns.reserve(outputs.size());
  for (const Output& output : outputs)
    columns.push_back({.name = output.shown.name, .type = output.shown.type});
  return columns;
}

std::vector<bool> Select::NeededColumns(bool with_conditions) const {
  Columns columns;
  for (const Output& output : outputs) columns.push_back(output.column);
  for (const SortKey& key : order) columns.push_back(key.column);
  for (const From& table : from) {
    for (const size_t column : table.table->key) columns.push_back(table.first_column + column);
  }
  for (const Expression& condition : conditions) {
    if (with_conditions) condition.CollectColumns(columns);
  }
  std::vector<bool> needed(from.back().first_column + from.back().table->columns.size());
  for (const size_t column : columns) needed[column] = true;
  return needed;
}

bool Select::Precedes(const Row& left, const Row& right) const {
  const auto compare = [&](const SortKey& key) {
    return CompareForSort(ColumnAt(key.column).type, left[key.column], right[key.column],
                          key.descending, key.nulls_first);
  };
  for (const SortKey& key : order) {
    if (const int result = compare(key)) return result < 0;
  }
  for (const From& table : from) {
    for (const size_t column : table.table->key) {
      if (const int result = compare({.column = table.first_column + column,
                                      .descending = !order.empty() && order.back().descending}))
        return result < 0;
    }
  }
  return false;
}

StatusOr<Select> BindSelect(const Model& model, const SqlSyntax& syntax, const QueryInput& input) {
  return Binder(model, input).Bind(syntax.Select());
}

}  // namespace cellsync
