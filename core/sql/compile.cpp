#include "core/sql/compile.h"

#include <algorithm>
#include <array>

#include <fmt/ranges.h>
#include "core/base/text.h"
#include "core/sql/functions.h"
#include "core/sql/typing.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

using Op = Expression::Op;
using Compiled = StatusOr<Expression>;

Type Boolean() { return {.kind = Kind::kBoolean}; }

// The catalog is read with no search path, so users' own names come with their schema.
bool IsBuiltIn(const std::vector<std::string>& name) {
  return name.size() == 1 || name[0] == "pg_catalog";
}

Compiled NumberConstant(const std::string& text) {
  for (const Kind kind : {Kind::kInteger, Kind::kBigint, Kind::kNumeric}) {
    const Type type{.kind = kind};
    if (auto value = ParseText(type, text); value.ok()) return Constant(type, *std::move(value));
  }
  return Invalid("{} is not a number", Quoted(text));
}

Compiled CompileConstant(const PgQuery__AConst& constant) {
  if (constant.isnull != 0) return Literal({});
  switch (constant.val_case) {
    case PG_QUERY__A__CONST__VAL_IVAL: return NumberConstant(std::to_string(constant.ival->ival));
    case PG_QUERY__A__CONST__VAL_FVAL: return NumberConstant(constant.fval->fval);
    case PG_QUERY__A__CONST__VAL_BOOLVAL:
      return Constant(Boolean(), constant.boolval->boolval != 0 ? "true" : "false");
    case PG_QUERY__A__CONST__VAL_SVAL: return Literal(constant.sval->sval);
    default: return Invalid("bit strings are not supported");
  }
}

Compiled CompileClock(const PgQuery__SQLValueFunction& function) {
  const auto now = [&](Kind kind) {
    return Operation(Op::kNow, {.kind = kind, .precision = function.typmod}, {});
  };
  switch (function.op) {
    case PG_QUERY__SQLVALUE_FUNCTION_OP__SVFOP_CURRENT_DATE: return now(Kind::kDate);
    case PG_QUERY__SQLVALUE_FUNCTION_OP__SVFOP_CURRENT_TIME:
    case PG_QUERY__SQLVALUE_FUNCTION_OP__SVFOP_CURRENT_TIME_N:
    case PG_QUERY__SQLVALUE_FUNCTION_OP__SVFOP_LOCALTIME:
    case PG_QUERY__SQLVALUE_FUNCTION_OP__SVFOP_LOCALTIME_N: return now(Kind::kTime);
    case PG_QUERY__SQLVALUE_FUNCTION_OP__SVFOP_CURRENT_TIMESTAMP:
    case PG_QUERY__SQLVALUE_FUNCTION_OP__SVFOP_CURRENT_TIMESTAMP_N: return now(Kind::kTimestamptz);
    case PG_QUERY__SQLVALUE_FUNCTION_OP__SVFOP_LOCALTIMESTAMP:
    case PG_QUERY__SQLVALUE_FUNCTION_OP__SVFOP_LOCALTIMESTAMP_N: return now(Kind::kTimestamp);
    default: return Invalid("it depends on the database session");
  }
}

std::vector<Expression*> Addresses(std::vector<Expression>& expressions) {
  std::vector<Expression*> addresses;
  addresses.reserve(expressions.size());
  for (Expression& expression : expressions) addresses.push_back(&expression);
  return addresses;
}

Compiled ArrayFrom(std::vector<Expression> elements) {
  ASSIGN_OR_RETURN(Type type, UnifyChoices(Addresses(elements)));
  if (type.array) return Invalid("arrays of arrays are not supported");
  type.array = true;
  return Folded(Operation(Op::kArray, type, std::move(elements)));
}

// For an operand that is evaluated more than once. Nesting such copies would double the expression
// at each level.
Status CheckCopiable(const Expression& operand) {
  std::vector<size_t> columns;
  operand.CollectColumns(columns);
  if (columns.size() > 100) return Invalid("an operand of BETWEEN, CASE or NULLIF is too large");
  if (operand.IsRandom()) return Invalid("an operand of BETWEEN, CASE or NULLIF is volatile");
  return OkStatus();
}

Compiled NullIf(Expression value, Expression other) {
  RETURN_IF_ERROR(CheckCopiable(value));
  const bool keeps_type = other.untyped || IsSameType(value.type, other.type) ||
                          (other.type.IsInteger() && value.type.IsExact());
  if (value.untyped || !keeps_type) return Invalid("NULLIF of two types is not supported");
  const Type type = value.type.Unlimited();
  ASSIGN_OR_RETURN(Expression same,
                   Comparing(Op::kCompare, Comparison::kEq, value, std::move(other)));
  return Operation(Op::kCase, type,
                   {Folded(std::move(same)), Constant(type, {}), std::move(value)});
}

class Compiler {
 public:
  explicit Compiler(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {}

  Compiled Compile(const SqlNode* node) const {
    if (vocabulary_.special) {
      ASSIGN_OR_RETURN(std::optional<Expression> special, vocabulary_.special(*node));
      if (special) return *std::move(special);
    }
    ASSIGN_OR_RETURN(Expression expression, Translate(*node));
    const bool lacks_collation =
        expression.op != Op::kConstant && expression.type.Element().IsText();
    if (vocabulary_.collation && lacks_collation && !CollationOf(expression)) {
      expression.collation = *vocabulary_.collation;
      expression.is_collated = true;
    }
    if ((expression.op == Op::kNow || expression.op == Op::kRandomUuid) && !vocabulary_.may_vary) {
      return Invalid(
          "its result changes with the clock or by chance; in a query, pass the value as a "
          "parameter");
    }
    return Folded(std::move(expression));
  }

 private:
  Compiled Translate(const SqlNode& node) const {
    switch (node.node_case) {
      case PG_QUERY__NODE__NODE_A_CONST: return CompileConstant(*node.a_const);
      case PG_QUERY__NODE__NODE_SQLVALUE_FUNCTION: return CompileClock(*node.sqlvalue_function);
      case PG_QUERY__NODE__NODE_COLUMN_REF:
        return vocabulary_.column(NameParts(node.column_ref->fields, node.column_ref->n_fields));
      case PG_QUERY__NODE__NODE_TYPE_CAST: return Cast(*node.type_cast);
      case PG_QUERY__NODE__NODE_A_EXPR: return Operator(*node.a_expr);
      case PG_QUERY__NODE__NODE_BOOL_EXPR: return Connective(*node.bool_expr);
      case PG_QUERY__NODE__NODE_NULL_TEST: return NullTest(*node.null_test);
      case PG_QUERY__NODE__NODE_BOOLEAN_TEST: return TruthTest(*node.boolean_test);
      case PG_QUERY__NODE__NODE_FUNC_CALL: return Call(*node.func_call);
      case PG_QUERY__NODE__NODE_CASE_EXPR: return Case(*node.case_expr);
      case PG_QUERY__NODE__NODE_COLLATE_CLAUSE: return Collate(*node.collate_clause);
      case PG_QUERY__NODE__NODE_A_ARRAY_EXPR: {
        ASSIGN_OR_RETURN(auto elements,
                         CompileAll(node.a_array_expr->elements, node.a_array_expr->n_elements));
        return ArrayFrom(std::move(elements));
      }
      case PG_QUERY__NODE__NODE_COALESCE_EXPR: {
        ASSIGN_OR_RETURN(auto choices,
                         CompileAll(node.coalesce_expr->args, node.coalesce_expr->n_args));
        ASSIGN_OR_RETURN(const Type type, UnifyChoices(Addresses(choices)));
        return Operation(Op::kCoalesce, type, std::move(choices));
      }
      case PG_QUERY__NODE__NODE_MIN_MAX_EXPR: return Extreme(*node.min_max_expr);
      case PG_QUERY__NODE__NODE_A_INDIRECTION: return Subscript(*node.a_indirection);
      case PG_QUERY__NODE__NODE_SUB_LINK: return Invalid("subqueries are not supported");
      default: return Invalid("this kind of expression is not supported");
    }
  }

  StatusOr<std::vector<Expression>> CompileAll(SqlNode* const* first, size_t count) const {
    std::vector<Expression> expressions;
    for (const SqlNode* node : Nodes(first, count)) {
      ASSIGN_OR_RETURN(expressions.emplace_back(), Compile(node));
    }
    return expressions;
  }

  Compiled Condition(const SqlNode* node) const {
    ASSIGN_OR_RETURN(Expression condition, Compile(node));
    return CastTo(Boolean(), std::move(condition));
  }

  Compiled Extreme(const PgQuery__MinMaxExpr& node) const {
    ASSIGN_OR_RETURN(auto choices, CompileAll(node.args, node.n_args));
    ASSIGN_OR_RETURN(const Type type, UnifyChoices(Addresses(choices)));
    Expression extreme = Operation(Op::kExtreme, type, std::move(choices));
    extreme.comparison =
        node.op == PG_QUERY__MIN_MAX_OP__IS_GREATEST ? Comparison::kGt : Comparison::kLt;
    RETURN_IF_ERROR(CheckOrderable(extreme));
    return extreme;
  }

  Compiled Subscript(const PgQuery__AIndirection& node) const {
    const SqlNode& first = *node.indirection[0];
    if (node.n_indirection != 1 || first.node_case != PG_QUERY__NODE__NODE_A_INDICES ||
        first.a_indices->is_slice != 0)
      return Invalid("slices, nested subscripts and fields of a value are not supported");
    ASSIGN_OR_RETURN(Expression array, Compile(node.arg));
    ASSIGN_OR_RETURN(Expression index, Compile(first.a_indices->uidx));
    return Calling("[]", {std::move(array), std::move(index)});
  }

  StatusOr<Type> TypeNamed(const PgQuery__TypeName& name) const {
    const std::vector<std::string> parts = NameParts(name.names, name.n_names);
    const std::string& last = parts.back();
    std::optional<Type> type = IsBuiltIn(parts) ? BuiltinType(last) : std::nullopt;
    for (const std::string& spelling : {fmt::format("{}", fmt::join(parts, ".")), last}) {
      const auto own = vocabulary_.types.find(spelling);
      if (!type && own != vocabulary_.types.end()) type = own->second;
    }
    if (!type) return Invalid("the type {} is not supported", last);
    type->array = type->array || name.n_array_bounds > 0;
    ASSIGN_OR_RETURN(const auto limits, CompileAll(name.typmods, name.n_typmods));
    if (limits.empty()) return *type;
    const auto limit = [&](size_t i) {
      return i < limits.size() ? ToNumber<int16_t>(limits[i].constant.value_or("")) : 0;
    };
    const auto precision = limit(0);
    const auto scale = limit(1);
    if (!precision || !scale || type->kind == Kind::kInterval)
      return Invalid("the limits of {} are not supported", last);
    type->precision = *precision;
    type->scale = *scale;
    return *type;
  }

  Compiled Cast(const PgQuery__TypeCast& cast) const {
    ASSIGN_OR_RETURN(const Type type, TypeNamed(*cast.type_name));
    ASSIGN_OR_RETURN(Expression operand, Compile(cast.arg));
    ASSIGN_OR_RETURN(Expression result, Converted(type, std::move(operand)));
    if (result.op == Op::kCast && type.Element().IsText() && type.precision >= 0) {
      return Invalid("a cast that cuts text short is not supported");
    }
    return result;
  }

  Compiled Collate(const PgQuery__CollateClause& clause) const {
    ASSIGN_OR_RETURN(Expression operand, Compile(clause.arg));
    const bool changes_nothing = operand.op == Op::kConstant || operand.collation.byte_order;
    const std::vector<std::string> name = NameParts(clause.collname, clause.n_collname);
    if (!IsBuiltIn(name) || name.back() != "C" || !changes_nothing) {
      return Invalid("this COLLATE is not supported");
    }
    operand.collation.case_rules = CaseRules::kAscii;
    return operand;
  }

  Compiled Operator(const PgQuery__AExpr& node) const {
    const std::vector<std::string> parts = NameParts(node.name, node.n_name);
    const std::string& name = parts.back();
    if (!IsBuiltIn(parts)) return Invalid("the operator {}.{} is not supported", parts[0], name);
    if (node.lexpr != nullptr && node.lexpr->node_case == PG_QUERY__NODE__NODE_ROW_EXPR)
      return RowComparison(node, name);
    ASSIGN_OR_RETURN(Expression left, node.lexpr == nullptr ? Literal("0") : Compile(node.lexpr));
    if (node.rexpr->node_case == PG_QUERY__NODE__NODE_LIST)
      return ListOperator(node, name, std::move(left));
    ASSIGN_OR_RETURN(Expression right, Compile(node.rexpr));
    if (node.kind == PG_QUERY__A__EXPR__KIND__AEXPR_NULLIF)
      return NullIf(std::move(left), std::move(right));
    if (const auto comparison = ComparisonNamed(name); comparison && node.lexpr != nullptr) {
      return Relation(node.kind, *comparison, std::move(left), std::move(right));
    }
    const bool plain = node.kind == PG_QUERY__A__EXPR__KIND__AEXPR_OP ||
                       node.kind == PG_QUERY__A__EXPR__KIND__AEXPR_LIKE;
    if (plain && (name == "~~" || name == "!~~")) {
      ASSIGN_OR_RETURN(Expression match, Matching(std::move(left), right));
      return name == "~~" ? std::move(match) : Negation(std::move(match));
    }
    if (plain && node.lexpr != nullptr && (name == "~" || name == "!~")) {
      ASSIGN_OR_RETURN(Expression match, MatchingRegex(std::move(left), right));
      return name == "~" ? std::move(match) : Negation(std::move(match));
    }
    const bool is_arithmetic =
        name.size() == 1 && std::string_view("+-*/%").find(name) != std::string_view::npos;
    if (plain && node.lexpr != nullptr && IsOperator(name)) {
      auto call = Calling(name, {left, right});
      if (call.ok() || !is_arithmetic) return call;
    }
    if (plain && is_arithmetic) {
      return Calculating(static_cast<Arithmetic>(name[0]), std::move(left), std::move(right));
    }
    return Invalid("the operator {} is not supported", name);
  }

  Compiled RowComparison(const PgQuery__AExpr& node, const std::string& name) const {
    const PgQuery__RowExpr& left = *node.lexpr->row_expr;
    const bool is_plain = node.kind == PG_QUERY__A__EXPR__KIND__AEXPR_OP &&
                          node.rexpr->node_case == PG_QUERY__NODE__NODE_ROW_EXPR &&
                          node.rexpr->row_expr->n_args == left.n_args && left.n_args > 0;
    const std::optional<Comparison> comparison = ComparisonNamed(name);
    if (!is_plain || !comparison) return Invalid("this comparison of rows is not supported");
    const auto compare = [&](size_t i, Comparison how) -> Compiled {
      ASSIGN_OR_RETURN(Expression one, Compile(left.args[i]));
      ASSIGN_OR_RETURN(Expression other, Compile(node.rexpr->row_expr->args[i]));
      return Comparing(Op::kCompare, how, std::move(one), std::move(other));
    };
    if (*comparison > Comparison::kNe) return RowOrder(*comparison, left.n_args, compare);
    std::vector<Expression> tests;
    for (size_t i = 0; i < left.n_args; ++i) {
      ASSIGN_OR_RETURN(tests.emplace_back(), compare(i, *comparison));
    }
    return Operation(name == "=" ? Op::kAnd : Op::kOr, Boolean(), std::move(tests));
  }

  // (a, b) < (x, y) is a < x OR (a = x AND b < y).
  static Compiled RowOrder(Comparison comparison, size_t width,
                           const std::function<Compiled(size_t, Comparison)>& compare) {
    constexpr size_t kWidest = 32;
    if (width > kWidest) return Invalid("rows of more than {} values cannot be ordered", kWidest);
    const Comparison strictly = comparison >= Comparison::kGt ? Comparison::kGt : Comparison::kLt;
    ASSIGN_OR_RETURN(Expression rest, compare(width - 1, comparison));
    for (size_t i = width - 1; i-- > 0;) {
      ASSIGN_OR_RETURN(Expression decides, compare(i, strictly));
      if (decides.IsRandom()) return Invalid("a row with a volatile value cannot be ordered");
      ASSIGN_OR_RETURN(Expression ties, compare(i, Comparison::kEq));
      rest = Operation(Op::kAnd, Boolean(), {std::move(ties), std::move(rest)});
      rest = Operation(Op::kOr, Boolean(), {std::move(decides), std::move(rest)});
    }
    return rest;
  }

  static Compiled Relation(PgQuery__AExprKind kind, Comparison comparison, Expression left,
                           Expression right) {
    const auto as = [&](Op op) {
      return Comparing(op, comparison, std::move(left), std::move(right));
    };
    switch (kind) {
      case PG_QUERY__A__EXPR__KIND__AEXPR_OP: return as(Op::kCompare);
      case PG_QUERY__A__EXPR__KIND__AEXPR_OP_ANY: return as(Op::kAny);
      case PG_QUERY__A__EXPR__KIND__AEXPR_OP_ALL: return as(Op::kAll);
      case PG_QUERY__A__EXPR__KIND__AEXPR_DISTINCT: return as(Op::kDistinct);
      case PG_QUERY__A__EXPR__KIND__AEXPR_NOT_DISTINCT: {
        ASSIGN_OR_RETURN(Expression distinct, as(Op::kDistinct));
        return Negation(std::move(distinct));
      }
      default: return Invalid("this kind of comparison is not supported");
    }
  }

  // IN and BETWEEN.
  Compiled ListOperator(const PgQuery__AExpr& node, const std::string& name,
                        Expression left) const {
    ASSIGN_OR_RETURN(auto items, CompileAll(node.rexpr->list->items, node.rexpr->list->n_items));
    if (node.kind == PG_QUERY__A__EXPR__KIND__AEXPR_IN) {
      if (items.size() == 1) {
        return Comparing(Op::kCompare, name == "=" ? Comparison::kEq : Comparison::kNe,
                         std::move(left), std::move(items[0]));
      }
      std::vector<Expression*> all = Addresses(items);
      // Unlike `=`, a list of numbers beside a real is read as reals.
      for (Expression* item : all) {
        if (!left.type.Is(Kind::kReal) || !item->type.IsExact()) continue;
        ASSIGN_OR_RETURN(*item, CastTo(left.type, std::move(*item)));
      }
      all.push_back(&left);
      RETURN_IF_ERROR(Unify(all).status());
      ASSIGN_OR_RETURN(Expression array, ArrayFrom(std::move(items)));
      return name == "=" ? Comparing(Op::kAny, Comparison::kEq, std::move(left), std::move(array))
                         : Comparing(Op::kAll, Comparison::kNe, std::move(left), std::move(array));
    }
    if (name != "BETWEEN" && name != "NOT BETWEEN") return Invalid("{} is not supported", name);
    RETURN_IF_ERROR(CheckCopiable(left));
    ASSIGN_OR_RETURN(Expression low,
                     Comparing(Op::kCompare, Comparison::kGte, left, std::move(items[0])));
    ASSIGN_OR_RETURN(Expression high, Comparing(Op::kCompare, Comparison::kLte, std::move(left),
                                                std::move(items[1])));
    Expression both =
        Operation(Op::kAnd, Boolean(), {Folded(std::move(low)), Folded(std::move(high))});
    return name == "BETWEEN" ? std::move(both) : Negation(std::move(both));
  }

  Compiled Connective(const PgQuery__BoolExpr& node) const {
    std::vector<Expression> conditions;
    for (const SqlNode* argument : Nodes(node.args, node.n_args)) {
      ASSIGN_OR_RETURN(conditions.emplace_back(), Condition(argument));
    }
    if (node.boolop == PG_QUERY__BOOL_EXPR_TYPE__NOT_EXPR)
      return Negation(std::move(conditions[0]));
    return Operation(node.boolop == PG_QUERY__BOOL_EXPR_TYPE__AND_EXPR ? Op::kAnd : Op::kOr,
                     Boolean(), std::move(conditions));
  }

  Compiled NullTest(const PgQuery__NullTest& node) const {
    ASSIGN_OR_RETURN(Expression operand, Compile(node.arg));
    // A composite value is NULL if its fields are.
    if (operand.type.Is(Kind::kStructured))
      return Invalid("only PostgreSQL can test that type for NULL");
    Expression test = Operation(Op::kIsNull, Boolean(), {std::move(operand)});
    return node.nulltesttype == PG_QUERY__NULL_TEST_TYPE__IS_NULL ? std::move(test)
                                                                  : Negation(std::move(test));
  }

  Compiled TruthTest(const PgQuery__BooleanTest& node) const {
    // The tests come in pairs: IS TRUE, IS NOT TRUE, IS FALSE, and so on.
    const auto test = static_cast<size_t>(node.booltesttype - PG_QUERY__BOOL_TEST_TYPE__IS_TRUE);
    const std::array<Value, 3> truths = {"true", "false", std::nullopt};
    ASSIGN_OR_RETURN(Expression operand, Condition(node.arg));
    Expression distinct = Operation(Op::kDistinct, Boolean(),
                                    {std::move(operand), Constant(Boolean(), truths.at(test / 2))});
    return test % 2 == 1 ? std::move(distinct) : Negation(std::move(distinct));
  }

  Compiled Call(const PgQuery__FuncCall& node) const {
    const std::vector<std::string> name = NameParts(node.funcname, node.n_funcname);
    // Extensions put the uuid functions in any schema; other names there are users' own functions.
    if (!IsBuiltIn(name) && name[1].find("uuid") == std::string::npos) {
      return Invalid("the function {}.{}() is not supported", name[0], name[1]);
    }
    if (node.over != nullptr || node.agg_filter != nullptr || node.func_variadic != 0)
      return Invalid("OVER, FILTER and VARIADIC are not supported");
    if (node.agg_star != 0 || node.agg_distinct != 0 || node.n_agg_order > 0)
      return Invalid("the aggregate {}() is not supported inside an expression or in this form",
                     name.back());
    ASSIGN_OR_RETURN(auto arguments, name.back() == "make_interval"
                                         ? PartsOfInterval(node)
                                         : CompileAll(node.args, node.n_args));
    return Calling(name.back(), std::move(arguments));
  }

  // No other function that cellsync has takes arguments by name.
  StatusOr<std::vector<Expression>> PartsOfInterval(const PgQuery__FuncCall& node) const {
    constexpr std::array<std::string_view, 7> kNames = {"years", "months", "weeks", "days",
                                                        "hours", "mins",   "secs"};
    std::vector<Expression> parts(kNames.size(), Constant({.kind = Kind::kInteger}, "0"));
    for (size_t i = 0; i < node.n_args; ++i) {
      const SqlNode* argument = node.args[i];
      size_t place = i;
      if (argument->node_case == PG_QUERY__NODE__NODE_NAMED_ARG_EXPR) {
        place = std::ranges::find(kNames, argument->named_arg_expr->name) - kNames.begin();
        argument = argument->named_arg_expr->arg;
      }
      if (place >= parts.size()) return Invalid("make_interval() has no such argument");
      ASSIGN_OR_RETURN(parts[place], Compile(argument));
    }
    return parts;
  }

  Compiled When(const PgQuery__CaseExpr& node, const SqlNode* test) const {
    if (node.arg == nullptr) return Condition(test);
    ASSIGN_OR_RETURN(Expression operand, Compile(node.arg));
    RETURN_IF_ERROR(CheckCopiable(operand));
    if (operand.untyped) return Invalid("CASE of a literal is not supported");
    ASSIGN_OR_RETURN(Expression value, Compile(test));
    ASSIGN_OR_RETURN(Expression same, Comparing(Op::kCompare, Comparison::kEq, std::move(operand),
                                                std::move(value)));
    return Folded(std::move(same));
  }

  Compiled Case(const PgQuery__CaseExpr& node) const {
    if (node.arg != nullptr && node.arg->node_case == PG_QUERY__NODE__NODE_CASE_EXPR)
      return Invalid("CASE of another CASE is not supported");
    std::vector<Expression> operands;
    for (const SqlNode* when : Nodes(node.args, node.n_args)) {
      ASSIGN_OR_RETURN(operands.emplace_back(), When(node, when->case_when->expr));
      ASSIGN_OR_RETURN(operands.emplace_back(), Compile(when->case_when->result));
    }
    ASSIGN_OR_RETURN(operands.emplace_back(),
                     node.defresult == nullptr ? Literal({}) : Compile(node.defresult));
    std::vector<Expression*> results = {&operands.back()};
    for (size_t i = 1; i < operands.size(); i += 2) results.push_back(&operands[i]);
    ASSIGN_OR_RETURN(const Type type, UnifyChoices(results));
    return Operation(Op::kCase, type, std::move(operands));
  }

  const Vocabulary& vocabulary_;
};

}  // namespace

std::optional<Comparison> ComparisonNamed(std::string_view name) {
  constexpr std::array<std::string_view, 6> kNames = {"=", "<>", "<", "<=", ">", ">="};
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Comparison>(found - kNames.begin());
}

StatusOr<Expression> Compile(const SqlNode& node, const Vocabulary& vocabulary) {
  ASSIGN_OR_RETURN(Expression expression, Compiler(vocabulary).Compile(&node));
  if (!vocabulary.may_doubt && expression.CanDoubt())
    return Invalid(
        "it has a function or a cast that is supported only in CHECKs and in users' functions");
  return expression;
}

StatusOr<Expression> Compile(const std::string& sql, const Vocabulary& vocabulary) {
  ASSIGN_OR_RETURN(const SqlSyntax syntax, SqlSyntax::ParseSelect("SELECT " + sql));
  if (syntax.Select().n_target_list != 1) return Invalid("expected one expression");
  return Compile(*syntax.Select().target_list[0]->res_target->val, vocabulary);
}

}  // namespace cellsync
