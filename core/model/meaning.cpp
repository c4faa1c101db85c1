#include "core/model/meaning.h"

#include <fmt/format.h>

#include <fmt/ranges.h>
#include "core/model/draft.h"
#include "core/sql/functions.h"

namespace cellsync {
namespace {

using Op = Expression::Op;

// (a AND b) AND c comes back from a dump as a AND b AND c.
void AppendOperands(const Expression& expression, const Table& table, std::string& text) {
  const bool connects = expression.op == Op::kAnd || expression.op == Op::kOr;
  for (const Expression& operand : expression.operands) {
    if (connects && operand.op == expression.op) {
      AppendOperands(operand, table, text);
    } else {
      text += Meaning(operand, table);
    }
  }
}

void Reword(const Draft& draft, const Vocabulary& words, std::string& sql) {
  if (sql.empty()) return;
  const auto expression = Compile(sql, words);
  sql = expression.ok() ? Meaning(*expression, draft.table) : "?";
}

template <typename Rule>
void KeepOnlyName(Rule& rule) {
  const std::string name = rule.name();
  rule.Clear();
  rule.set_name(name);
}

void RewordCheck(const Draft& draft, const Vocabulary& words, schema::Check& check) {
  if (check.not_enforced() || draft.IsUnenforced(check.name())) return KeepOnlyName(check);
  Reword(draft, words, *check.mutable_sql());
}

void RewordColumn(const Draft& draft, schema::Column& column) {
  const auto cached = draft.table.FindColumn(column.name());
  if (!cached) {
    // An insert leaves it out, so all that matters is whether it then gets a value.
    if (!column.default_sql().empty()) column.set_default_sql("?");
    column.clear_domain_checks();
    column.clear_collation();
    column.clear_unknown();
    return;
  }
  const Column& rules = draft.table.columns[*cached];
  // The rows' values follow from a generated column's expression.
  if (!rules.is_generated)
    column.set_default_sql(rules.default_value ? Meaning(*rules.default_value, draft.table) : "");
  for (schema::Check& check : *column.mutable_domain_checks())
    RewordCheck(draft, draft.WordsOfDomain(*cached, check.of_elements()), check);
  column.clear_collation();
  column.mutable_collation()->set_nondeterministic(rules.type.IsOpaque());
  column.mutable_collation()->set_order(rules.collation.byte_order ? "bytes" : "");
  column.mutable_collation()->set_letters(
      std::to_string(static_cast<int>(rules.collation.case_rules)));
}

void RewordIndex(const Draft& draft, schema::Index& index) {
  if (!index.primary() && draft.IsUnenforced(index.name())) {
    KeepOnlyName(index);
    index.add_keys(index.name());
    return;
  }
  for (std::string& sql : *index.mutable_keys()) Reword(draft, draft.Words(), sql);
  Reword(draft, draft.Words(), *index.mutable_predicate());
  index.clear_included();
}

}  // namespace

std::string Meaning(const Expression& expression, const Table& table) {
  std::string text = fmt::format("({} {} {} {} {}", static_cast<int>(expression.op),
                                 static_cast<int>(expression.comparison),
                                 static_cast<char>(expression.arithmetic), expression.type.Name(),
                                 expression.constant ? JsonString(*expression.constant) : "");
  // A trigger's condition reads two rows, one after the other.
  if (expression.op == Op::kColumn) {
    text += table.columns[expression.column % table.columns.size()].name;
    if (expression.column >= table.columns.size()) text += " after";
  }
  if (expression.op == Op::kCall) text += expression.function->name;
  AppendOperands(expression, table, text);
  return text + ")";
}

std::set<std::string> HandOverRules(const Table& table) {
  std::set<std::string> rules;
  for (const Hazard& hazard : table.hazards) {
    rules.insert(fmt::format("{} {} {} {} {} {} {}", static_cast<int>(hazard.occasion),
                             hazard.on_insert, hazard.on_delete, static_cast<int>(hazard.updates),
                             hazard.columns, hazard.per_statement,
                             hazard.condition ? Meaning(*hazard.condition, table) : ""));
  }
  for (const SizedIndex& index : table.sized_indexes) {
    for (const Expression& key : index.keys) {
      if (key.op != Op::kColumn) rules.insert(Meaning(key, table));
    }
  }
  return rules;
}

std::string Signatures(const Model& model) {
  std::string text;
  for (const Callable& function : model.functions) {
    text += fmt::format("{} {} {} {} {}(", function.problem, function.is_variadic,
                        function.returns_set, function.returns_void, function.sql_name);
    for (const Column& parameter : function.parameters) {
      text += fmt::format("{} {} {}", parameter.name, parameter.cast_type,
                          parameter.default_sql.empty());
      if (parameter.type.labels) text += fmt::format("{}", *parameter.type.labels);
    }
  }
  return text;
}

schema::Table Meaning(const schema::Table& source) {
  Table table{.name = source.name()};
  Draft draft{.source = source, .table = table};
  Model model;
  AddColumns(draft, model);
  schema::Table meaning = source;
  for (schema::Column& column : *meaning.mutable_columns()) RewordColumn(draft, column);
  for (schema::Index& index : *meaning.mutable_indexes()) RewordIndex(draft, index);
  for (schema::Check& check : *meaning.mutable_checks())
    RewordCheck(draft, draft.WordsOfCheck(), check);
  for (schema::ForeignKey& key : *meaning.mutable_foreign_keys()) {
    if (key.not_enforced() || draft.IsUnenforced(key.name())) KeepOnlyName(key);
  }
  return meaning;
}

}  // namespace cellsync
