#include "core/routines/variables.h"

#include <algorithm>

#include "core/model/draft.h"
#include "core/routines/select_compiler.h"
#include "core/routines/tokens.h"
#include "core/sql/functions.h"

namespace cellsync::routine {
namespace {

using Form = Variable::Form;

// Null if there is no such table or composite type.
StatusOr<std::optional<Fields>> FieldsOfRelation(Builder& builder, const Name& name) {
  const schema::Functions::Named* relation = builder.linker.FindRelation(name, builder.session);
  if (relation == nullptr) return std::nullopt;
  const Table* table = builder.linker.CachedTable(relation->oid());
  if (table != nullptr && builder.linker.UncachedColumns(*table).empty())
    return builder.SlotsFor(*table);
  Fields fields;
  for (const schema::Column& field : relation->fields())
    fields.push_back({.name = field.name(), .value = builder.NewSlot(TypeOf(field))});
  return fields;
}

Status CheckHoldable(const Field& field) {
  if (!field.has_domain && !field.value.type.IsOpaque()) return OkStatus();
  return Invalid("{} is of a domain, or of a type that only PostgreSQL reads", field.name);
}

// For `name%TYPE`.
StatusOr<Field> FieldLike(Builder& builder, const Name& name) {
  if (const auto variable = builder.names.FindVariable(name);
      variable && variable->form == Form::kScalar)
    return builder.SlotsLike(variable->fields)[0];
  ASSIGN_OR_RETURN(
      const auto fields,
      name.size() > 1 ? FieldsOfRelation(builder, {name.begin(), name.end() - 1}) : std::nullopt);
  for (const Field& field : fields.value_or(Fields())) {
    if (field.name == name.back()) return field;
  }
  return Invalid("the type of {} is not known", name.back());
}

std::shared_ptr<Variable> RowVariable(Builder& builder, Form form, Fields fields) {
  const size_t shape_slot = builder.NewSlot({}).column;
  return std::make_shared<Variable>(Variable{.form = form,
                                             .fields = std::move(fields),
                                             .shape = {.slot = shape_slot, .name = "declared"}});
}

bool IsAlike(const Field& one, const Field& other) {
  return one.name == other.name && IsSameType(one.value.type, other.value.type) &&
         one.value.type.Name() == other.value.type.Name() && one.has_domain == other.has_domain;
}

// A record keeps its slots if it keeps its shape, so that either of two branches can assign it.
Status Reshape(Builder& builder, Variable& record, const Fields& fields) {
  for (const Field& field : fields) {
    if (field.value.type.IsOpaque()) return CheckHoldable(field);
  }
  if (std::ranges::equal(record.fields, fields, IsAlike)) return OkStatus();
  record.shape.name = std::to_string(builder.NextSlot());
  record.fields = builder.SlotsLike(fields);
  return OkStatus();
}

Status AddTarget(const Field& field, Expression& value, Targets& targets) {
  RETURN_IF_ERROR(CheckHoldable(field));
  ASSIGN_OR_RETURN(value, ForVariable(field.value.type, std::move(value)));
  targets.slots.push_back(field.value.column);
  return OkStatus();
}

StatusOr<Targets> IntoRow(Builder& builder, Variable& variable, const Fields& fields,
                          std::vector<Expression>& values) {
  Targets targets;
  if (variable.form == Form::kRecord) {
    RETURN_IF_ERROR(Reshape(builder, variable, fields));
    for (const Field& field : variable.fields) targets.slots.push_back(field.value.column);
  } else {
    if (variable.fields.size() != values.size())
      return Invalid("the row has {} fields for {} values", variable.fields.size(), values.size());
    for (size_t i = 0; i < values.size(); ++i)
      RETURN_IF_ERROR(AddTarget(variable.fields[i], values[i], targets));
  }
  targets.shapes.push_back(variable.shape);
  return targets;
}

std::vector<Expression> ValuesOf(const Fields& fields) {
  std::vector<Expression> values;
  for (const Field& field : fields) values.push_back(field.value);
  return values;
}

StatusOr<Action> AssigningRow(Builder& builder, Variable& variable, const std::string& value) {
  ASSIGN_OR_RETURN(const std::optional<Fields> row, CompileRow(builder, value));
  if (!row || variable.not_null)
    return Invalid(
        "a row can be assigned only another, a function's, or ROW(...); use SELECT INTO");
  Assign assign{.values = ValuesOf(*row)};
  ASSIGN_OR_RETURN(assign.targets, IntoRow(builder, variable, *row, assign.values));
  return assign;
}

}  // namespace

std::shared_ptr<Variable> ScalarVariable(const std::string& name, Expression slot) {
  return std::make_shared<Variable>(Variable{.fields = {{.name = name, .value = std::move(slot)}}});
}

StatusOr<std::shared_ptr<Variable>> NewVariable(Builder& builder, const std::string& name,
                                                const std::string& type) {
  Tokens tokens(type);
  const Name type_name = tokens.TakeName();
  const bool is_like = tokens.Take("%");
  if (is_like && tokens.Take("type") && tokens.AtEnd()) {
    ASSIGN_OR_RETURN(Field field, FieldLike(builder, type_name));
    RETURN_IF_ERROR(CheckHoldable(field));
    return ScalarVariable(name, std::move(field.value));
  }
  if (!is_like && tokens.AtEnd() && type_name == Name{"record"})
    return RowVariable(builder, Form::kRecord, {});
  const StatusOr<Type> scalar = builder.TypeNamed(type);
  if (scalar.ok()) return ScalarVariable(name, builder.NewSlot(*scalar));
  if ((is_like && !tokens.Take("rowtype")) || !tokens.AtEnd()) return scalar.status();
  ASSIGN_OR_RETURN(std::optional<Fields> fields, FieldsOfRelation(builder, type_name));
  if (!fields) return scalar.status();
  for (const Field& field : *fields) RETURN_IF_ERROR(CheckHoldable(field));
  return RowVariable(builder, Form::kRow, *std::move(fields));
}

StatusOr<Action> Initialising(Builder& builder, Variable& variable, const std::string& value) {
  Assign assign;
  if (!value.empty()) {
    if (variable.form != Form::kScalar) return AssigningRow(builder, variable, value);
    ASSIGN_OR_RETURN(assign.values.emplace_back(), CompileValue(builder, value));
    RETURN_IF_ERROR(AddTarget(variable.fields[0], assign.values[0], assign.targets));
    if (variable.not_null) assign.targets.not_null = assign.targets.slots;
    return assign;
  }
  for (const Field& field : variable.fields) assign.targets.slots.push_back(field.value.column);
  if (variable.form != Form::kScalar) assign.targets.slots.push_back(variable.shape.slot);
  assign.values.resize(assign.targets.slots.size());
  return assign;
}

// It can have any clause of a SELECT.
StatusOr<Expression> CompileValue(Builder& builder, const std::string& sql) {
  ASSIGN_OR_RETURN(const SqlSyntax syntax,
                   SqlSyntax::ParseSelect(fmt::format("SELECT (SELECT {})", sql)));
  const SqlNode& subquery = *syntax.Select().target_list[0]->res_target->val;
  if (syntax.Select().n_target_list != 1 || subquery.node_case != PG_QUERY__NODE__NODE_SUB_LINK)
    return Invalid("expected one expression");
  const PgQuery__SelectStmt& select = *subquery.sub_link->subselect->select_stmt;
  const bool is_plain = select.n_target_list == 1 &&
                        select.n_from_clause + select.n_group_clause + select.n_sort_clause +
                                select.n_distinct_clause ==
                            0 &&
                        select.where_clause == nullptr && select.having_clause == nullptr &&
                        select.limit_count == nullptr && select.limit_offset == nullptr;
  return builder.Compile(is_plain ? *select.target_list[0]->res_target->val : subquery);
}

StatusOr<std::optional<Fields>> CompileRow(Builder& builder, const std::string& sql) {
  ASSIGN_OR_RETURN(const SqlSyntax syntax, SqlSyntax::ParseSelect(fmt::format("SELECT ({})", sql)));
  const SqlNode& node = *syntax.Select().target_list[0]->res_target->val;
  if (const std::optional<Name> name = ColumnNameOf(node)) return builder.names.ResolveRow(*name);
  if (node.node_case == PG_QUERY__NODE__NODE_FUNC_CALL)
    return builder.CompileCallForRow(*node.func_call);
  if (node.node_case != PG_QUERY__NODE__NODE_ROW_EXPR) return std::nullopt;
  Fields fields;
  for (const SqlNode* argument : Nodes(node.row_expr->args, node.row_expr->n_args)) {
    ASSIGN_OR_RETURN(Expression value, builder.Compile(*argument));
    fields.push_back({.name = fmt::format("f{}", fields.size() + 1), .value = std::move(value)});
  }
  return fields;
}

StatusOr<Expression> ForVariable(const Type& type, Expression value) {
  const bool has_no_cast = value.type.IsText() && !type.IsText() && !value.untyped;
  return has_no_cast ? Converted(type, std::move(value)) : AssignedTo(type, std::move(value));
}

StatusOr<Action> Assigning(Builder& builder, const Name& target, const std::string& subscript,
                           const std::string& value) {
  const auto [variable, field] = builder.names.FindField(target);
  if (variable && field == nullptr && subscript.empty())
    return AssigningRow(builder, *variable, value);
  if (variable && field == nullptr) return Invalid("a row has no elements");
  ASSIGN_OR_RETURN(Expression scalar, CompileValue(builder, value));
  if (!subscript.empty() && field != nullptr) {
    ASSIGN_OR_RETURN(Expression index, CompileValue(builder, subscript));
    ASSIGN_OR_RETURN(scalar, Calling("[]", {field->value, std::move(index), std::move(scalar)}));
  }
  const Fields fields = {{.name = "", .value = std::move(scalar)}};
  Assign assign{.values = ValuesOf(fields)};
  ASSIGN_OR_RETURN(assign.targets, Receiving(builder, {target}, fields, assign.values));
  return assign;
}

StatusOr<Targets> Receiving(Builder& builder, const std::vector<Name>& targets,
                            const Fields& fields, std::vector<Expression>& values) {
  const auto whole = builder.names.FindVariable(targets[0]);
  if (targets.size() == 1 && whole && whole->form != Form::kScalar)
    return IntoRow(builder, *whole, fields, values);
  if (targets.size() != values.size())
    return Invalid("there are {} variables for {} values", targets.size(), values.size());
  Targets into;
  for (size_t i = 0; i < targets.size(); ++i) {
    const auto [variable, field] = builder.names.FindField(targets[i]);
    if (field == nullptr)
      return Invalid("{} is no scalar variable that cellsync knows", targets[i].back());
    RETURN_IF_ERROR(AddTarget(*field, values[i], into));
    if (variable->not_null) into.not_null.push_back(field->value.column);
    if (variable->form == Form::kRecord) builder.names.needs.push_back(variable->shape);
    if (variable->form == Form::kRow) into.shapes.push_back(variable->shape);
  }
  return into;
}

void ForgetShapes(Builder& builder, const std::vector<Name>& targets) {
  for (const Name& target : targets) {
    const auto variable = builder.names.FindVariable(target);
    if (variable && variable->form == Form::kRecord) variable->fields.clear();
  }
}

}  // namespace cellsync::routine
