#include "core/routines/statement_compiler.h"

#include <algorithm>

#include "core/routines/access.h"
#include "core/routines/from_compiler.h"
#include "core/routines/select_compiler.h"
#include "core/sql/functions.h"

namespace cellsync::routine {
namespace {

using Nodes = std::span<SqlNode* const>;
using Updates = Hazard::Updates;

bool IsDefault(const SqlNode& node) {
  return node.node_case == PG_QUERY__NODE__NODE_SET_TO_DEFAULT;
}

StatusOr<size_t> TargetColumn(const Table& table, const PgQuery__ResTarget& target,
                              const Columns& earlier) {
  const std::optional<size_t> column = table.FindColumn(target.name);
  if (!column) return Invalid("{}", table.NoSuchColumn(target.name));
  if (target.n_indirection > 0) return Invalid("assigning to a part of a column is not supported");
  if (std::ranges::count(earlier, *column) > 0) return Invalid("{} is assigned twice", target.name);
  return *column;
}

StatusOr<Expression> ValueFor(const Column& column, Expression value) {
  if (column.is_generated || column.always_identity) return Invalid("{} is generated", column.name);
  auto cast = AssignedTo(column.type, std::move(value));
  return cast.ok() ? cast : Within(column.name, cast.status());
}

// The parts of an INSERT, an UPDATE and a DELETE.
class WriteCompiler {
 public:
  explicit WriteCompiler(Builder& builder) : builder_(builder) {}

  StatusOr<CompiledStatement> Compile(const PgQuery__InsertStmt& statement) {
    Query unused;
    FromCompiler from(builder_, unused);
    write_.first_slot = builder_.NextSlot();
    ASSIGN_OR_RETURN(write_.table, from.AddRange(*statement.relation));
    if (statement.override != PG_QUERY__OVERRIDING_KIND__OVERRIDING_NOT_SET)
      return Invalid("OVERRIDING is not supported");
    RETURN_IF_ERROR(CheckStatement(statement.with_clause, &Hazard::on_insert));
    Insert insert;
    from.Ranges()[0].is_hidden = true;
    ASSIGN_OR_RETURN(insert.feeds, Feeds(statement, from.Ranges()[0]));
    from.Ranges()[0].is_hidden = false;
    const size_t outsides = builder_.routine.outsides.size();
    if (statement.on_conflict_clause != nullptr) {
      ASSIGN_OR_RETURN(insert.conflict, OnConflict(*statement.on_conflict_clause, from.Ranges()));
    }
    for (const Insert::Feed& feed : insert.feeds) ForeseeKey(feed);
    write_.action = std::move(insert);
    return Finish({statement.returning_list, statement.n_returning_list}, outsides);
  }

  StatusOr<CompiledStatement> Compile(const PgQuery__UpdateStmt& statement) {
    Alteration alteration;
    FromCompiler from(builder_, alteration.matches);
    RETURN_IF_ERROR(Match(from, *statement.relation,
                          {statement.from_clause, statement.n_from_clause},
                          statement.where_clause));
    RETURN_IF_ERROR(CheckStatement(statement.with_clause, IsOnUpdate));
    ASSIGN_OR_RETURN(alteration.assignments, Set({statement.target_list, statement.n_target_list}));
    write_.action = std::move(alteration);
    return Finish({statement.returning_list, statement.n_returning_list},
                  builder_.routine.outsides.size());
  }

  StatusOr<CompiledStatement> Compile(const PgQuery__DeleteStmt& statement) {
    Alteration alteration;
    FromCompiler from(builder_, alteration.matches);
    RETURN_IF_ERROR(Match(from, *statement.relation,
                          {statement.using_clause, statement.n_using_clause},
                          statement.where_clause));
    RETURN_IF_ERROR(CheckStatement(statement.with_clause, &Hazard::on_delete));
    write_.action = std::move(alteration);
    return Finish({statement.returning_list, statement.n_returning_list},
                  builder_.routine.outsides.size());
  }

 private:
  static bool IsOnUpdate(const Hazard& hazard) { return hazard.updates != Updates::kNone; }

  Status CheckStatement(const PgQuery__WithClause* with,
                        const std::function<bool(const Hazard&)>& is_of_verb) const {
    if (with != nullptr) return Invalid("WITH is not supported");
    if (!builder_.routine.is_volatile)
      return Invalid("a function that is not volatile cannot write");
    for (const Hazard& hazard : write_.table->hazards) {
      if (hazard.per_statement && is_of_verb(hazard))
        return Invalid("it sets off {} of {}", hazard.name, write_.table->name);
    }
    return OkStatus();
  }

  Status Match(FromCompiler& from, const PgQuery__RangeVar& target, Nodes others,
               const SqlNode* where) {
    write_.first_slot = builder_.NextSlot();
    ASSIGN_OR_RETURN(write_.table, from.AddTarget(target));
    RETURN_IF_ERROR(from.AddItems(others));
    return from.Finish(where);
  }

  StatusOr<CompiledStatement> Finish(Nodes returning, size_t outsides_before) {
    builder_.LimitReach(Reach::kNone);
    ASSIGN_OR_RETURN(Fields fields, CompileOutputs(builder_, returning));
    for (const Field& field : fields) write_.returning.push_back(field.value);
    write_.reads_between_rows = builder_.routine.outsides.size() > outsides_before;
    return CompiledStatement{.statement = std::move(write_),
                             .fields = std::move(fields),
                             .has_rows = !returning.empty()};
  }

  StatusOr<Assignments> Set(Nodes targets) {
    Assignments assignments;
    Columns all;
    for (const SqlNode* node : targets) {
      ASSIGN_OR_RETURN(const size_t column, TargetColumn(*write_.table, *node->res_target, all));
      all.push_back(column);
      if (IsDefault(*node->res_target->val)) {
        assignments.defaulted.push_back(column);
        continue;
      }
      assignments.columns.push_back(column);
      ASSIGN_OR_RETURN(Expression value, builder_.Compile(*node->res_target->val));
      ASSIGN_OR_RETURN(assignments.values.emplace_back(),
                       ValueFor(write_.table->columns[column], std::move(value)));
    }
    return assignments;
  }

  // For `count` values.
  StatusOr<Columns> InsertedColumns(const PgQuery__InsertStmt& statement, const Range& range,
                                    size_t count) const {
    Columns columns;
    for (const SqlNode* node : Nodes(statement.cols, statement.n_cols)) {
      ASSIGN_OR_RETURN(const size_t column,
                       TargetColumn(*write_.table, *node->res_target, columns));
      columns.push_back(column);
    }
    if (columns.empty() && !range.uncached.empty())
      return Invalid("{} has a column that is not cached, so the INSERT must name its columns",
                     range.alias);
    while (statement.n_cols == 0 && columns.size() < std::min(count, write_.table->columns.size()))
      columns.push_back(columns.size());
    if (columns.size() != count)
      return Invalid("the INSERT has {} values for {} columns", count, columns.size());
    return columns;
  }

  StatusOr<Insert::Feed> RowOfValues(Nodes values, const Columns& columns) {
    if (values.size() != columns.size()) return Invalid("the rows of VALUES differ in length");
    Insert::Feed feed;
    for (size_t i = 0; i < values.size(); ++i) {
      if (IsDefault(*values[i])) continue;
      feed.columns.push_back(columns[i]);
      ASSIGN_OR_RETURN(Expression value, builder_.Compile(*values[i]));
      ASSIGN_OR_RETURN(feed.query.outputs.emplace_back(),
                       ValueFor(write_.table->columns[columns[i]], std::move(value)));
    }
    return feed;
  }

  StatusOr<std::vector<Insert::Feed>> Feeds(const PgQuery__InsertStmt& statement,
                                            const Range& range) {
    std::vector<Insert::Feed> feeds;
    if (statement.select_stmt == nullptr) return std::vector<Insert::Feed>(1);
    const PgQuery__SelectStmt& select = *statement.select_stmt->select_stmt;
    const bool is_plain = select.n_sort_clause == 0 && select.limit_count == nullptr &&
                          select.limit_offset == nullptr && select.with_clause == nullptr;
    if (select.n_values_lists > 0 && is_plain) {
      ASSIGN_OR_RETURN(const Columns columns,
                       InsertedColumns(statement, range, select.values_lists[0]->list->n_items));
      for (const SqlNode* row : Nodes(select.values_lists, select.n_values_lists)) {
        ASSIGN_OR_RETURN(feeds.emplace_back(),
                         RowOfValues({row->list->items, row->list->n_items}, columns));
      }
      return feeds;
    }
    ASSIGN_OR_RETURN(Selection selection, CompileSelect(builder_, select));
    std::vector<Expression>& outputs = selection.query.outputs;
    ASSIGN_OR_RETURN(Columns columns, InsertedColumns(statement, range, outputs.size()));
    for (size_t i = 0; i < outputs.size(); ++i) {
      ASSIGN_OR_RETURN(outputs[i],
                       ValueFor(write_.table->columns[columns[i]], std::move(outputs[i])));
    }
    feeds.push_back({.query = std::move(selection.query), .columns = std::move(columns)});
    return feeds;
  }

  void ForeseeKey(const Insert::Feed& feed) {
    if (write_.table->is_only_in_postgres) return;
    TableAccess access{.table = write_.table, .columns = write_.table->key};
    for (const size_t column : access.columns) {
      const auto given = std::ranges::find(feed.columns, column);
      if (given == feed.columns.end()) return;
      access.values.push_back(feed.query.outputs[given - feed.columns.begin()]);
    }
    Foresee(access, builder_.routine);
  }

  StatusOr<Unique::Part> PartOf(const PgQuery__IndexElem& element) {
    if (element.n_collation > 0 || element.n_opclass > 0)
      return Invalid("a collation or an operator class in ON CONFLICT is not supported");
    Expression value;
    if (element.expr != nullptr) {
      ASSIGN_OR_RETURN(value, builder_.Compile(*element.expr));
    } else {
      ASSIGN_OR_RETURN(const Field field, builder_.names.Resolve({element.name}));
      value = field.value;
    }
    const bool is_lowered = IsCallOf(value, "lower");
    const Expression* column = is_lowered ? value.operands.data() : &value;
    if (is_lowered && column->op == Expression::Op::kCast) column = column->operands.data();
    if (column->op != Expression::Op::kColumn || column->column < write_.first_slot)
      return Invalid("that target of ON CONFLICT is not supported");
    return Unique::Part{.column = column->column - write_.first_slot, .lower = is_lowered};
  }

  StatusOr<std::vector<std::optional<size_t>>> Arbiters(const PgQuery__InferClause* infer) {
    const Table& table = *write_.table;
    if (infer == nullptr) return table.uniques_by_age;
    std::vector<Unique::Part> parts;
    for (const SqlNode* node : Nodes(infer->index_elems, infer->n_index_elems)) {
      ASSIGN_OR_RETURN(parts.emplace_back(), PartOf(*node->index_elem));
    }
    std::vector<Expression> conditions;
    if (infer->where_clause != nullptr) {
      ASSIGN_OR_RETURN(Expression condition, builder_.Condition(*infer->where_clause));
      AddConjuncts(std::move(condition), conditions);
    }
    Unique key{.name = table.key_name};
    for (const size_t column : table.key) key.parts.push_back({.column = column});
    std::vector<std::optional<size_t>> arbiters;
    for (const std::optional<size_t>& index : table.uniques_by_age) {
      const Unique& unique = index ? table.uniques[*index] : key;
      if (unique.name != infer->conname && !std::ranges::is_permutation(unique.parts, parts))
        continue;
      if (unique.predicate && !Implies(conditions, write_.first_slot, *unique.predicate))
        return Invalid("ON CONFLICT must repeat the WHERE of the index {}", unique.name);
      arbiters.push_back(index);
    }
    if (arbiters.empty()) return Invalid("ON CONFLICT names no constraint that cellsync evaluates");
    return arbiters;
  }

  StatusOr<Conflict> OnConflict(const PgQuery__OnConflictClause& clause,
                                std::vector<Range>& ranges) {
    if (write_.table->is_only_in_postgres)
      return Invalid("ON CONFLICT needs the rows of {}, which are only in PostgreSQL",
                     write_.table->name);
    if (write_.table->has_odd_conflicts)
      return Invalid("{} has a deferrable or unenforced constraint", write_.table->name);
    Conflict conflict;
    ASSIGN_OR_RETURN(conflict.arbiters, Arbiters(clause.infer));
    if (clause.action == PG_QUERY__ON_CONFLICT_ACTION__ONCONFLICT_NOTHING) return conflict;
    if (clause.infer == nullptr) return Invalid("DO UPDATE needs a constraint");
    RETURN_IF_ERROR(CheckStatement(nullptr, IsOnUpdate));
    conflict.excluded_slot = builder_.NextSlot();
    ranges.push_back({.alias = "excluded",
                      .fields = builder_.SlotsFor(*write_.table),
                      .uncached = ranges[0].uncached});
    ASSIGN_OR_RETURN(conflict.update, Set({clause.target_list, clause.n_target_list}));
    if (clause.where_clause != nullptr) {
      ASSIGN_OR_RETURN(conflict.condition, builder_.Condition(*clause.where_clause));
    }
    ranges.pop_back();
    return conflict;
  }

  Builder& builder_;
  Write write_;
};

}  // namespace

std::vector<Expression>& CompiledStatement::Outputs() {
  auto* query = std::get_if<Query>(&statement);
  return query != nullptr ? query->outputs : std::get<Write>(statement).returning;
}

StatusOr<CompiledStatement> CompileStatement(Builder& builder, const SqlNode& node) {
  switch (node.node_case) {
    case PG_QUERY__NODE__NODE_INSERT_STMT: return WriteCompiler(builder).Compile(*node.insert_stmt);
    case PG_QUERY__NODE__NODE_UPDATE_STMT: return WriteCompiler(builder).Compile(*node.update_stmt);
    case PG_QUERY__NODE__NODE_DELETE_STMT: return WriteCompiler(builder).Compile(*node.delete_stmt);
    case PG_QUERY__NODE__NODE_SELECT_STMT: break;
    default: return Invalid("only SELECT, INSERT, UPDATE and DELETE are supported");
  }
  ASSIGN_OR_RETURN(Selection selection, CompileSelect(builder, *node.select_stmt));
  return CompiledStatement{.statement = std::move(selection.query),
                           .fields = std::move(selection.fields)};
}

StatusOr<CompiledStatement> CompileStatement(Builder& builder, const std::string& sql) {
  ASSIGN_OR_RETURN(const SqlSyntax syntax, SqlSyntax::Parse(sql));
  if (syntax.Statements().size() != 1) return Invalid("expected one statement");
  return CompileStatement(builder, *syntax.Statements()[0]->stmt);
}

}  // namespace cellsync::routine
