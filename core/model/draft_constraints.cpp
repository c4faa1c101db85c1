#include <algorithm>

#include "core/model/draft.h"
#include "core/model/row_keys.h"
#include "core/sql/functions.h"

namespace cellsync {
namespace {

using Op = Expression::Op;

// A column, or lower() of one.
StatusOr<Unique::Part> PartOf(const Draft& draft, const std::string& sql) {
  ASSIGN_OR_RETURN(const Expression expression, Compile(sql, draft.Words()));
  const bool lower = IsCallOf(expression, "lower");
  const Expression* inner = lower ? expression.operands.data() : &expression;
  if (lower && inner->op == Op::kCast && inner->operands[0].type.IsText())
    inner = inner->operands.data();
  if (inner->op != Op::kColumn) return Invalid("{} is neither a column nor lower() of one", sql);
  return Unique::Part{.column = inner->column, .lower = lower};
}

StatusOr<Unique> MakeUnique(const Draft& draft, const schema::Index& index) {
  if (!index.unknown().empty()) return Invalid("it has {}", index.unknown());
  if (index.special_equality()) return Invalid("it has its own collation or operator class");
  Unique unique{
      .name = index.name(), .nulls_equal = index.nulls_equal(), .deferred = index.deferred()};
  for (const std::string& sql : index.keys()) {
    ASSIGN_OR_RETURN(const Unique::Part part, PartOf(draft, sql));
    const std::string name = Escape(draft.table.columns[part.column].name);
    unique.label += (unique.label.empty() ? "" : ":") + (part.lower ? "lower(" + name + ")" : name);
    unique.parts.push_back(part);
    unique.inputs.push_back(part.column);
  }
  if (!index.predicate().empty()) {
    ASSIGN_OR_RETURN(Expression predicate, Compile(index.predicate(), draft.Words()));
    predicate.CollectColumns(unique.inputs);
    unique.predicate = std::move(predicate);
  }
  return unique;
}

bool CanBeKey(const Table& table, const Unique& unique, const schema::Index& index) {
  return !unique.predicate && !index.deferrable() &&
         std::ranges::all_of(unique.parts, [&](const Unique::Part& part) {
           const Column& column = table.columns[part.column];
           return !part.lower && column.not_null && !column.type.array;
         });
}

void AddUniques(Draft& draft) {
  Table& table = draft.table;
  std::vector<const schema::Index*> indexes;
  for (const schema::Index& index : draft.source.indexes()) {
    if (index.unique() && (index.primary() || !draft.IsUnenforced(index.name())))
      indexes.push_back(&index);
  }
  // The first that can be the key is the key, and the first of a label keeps it short.
  std::ranges::stable_sort(indexes, {}, [](const schema::Index* index) {
    return std::tuple(!index->primary(), !index->predicate().empty(), index->keys_size());
  });
  for (const schema::Index* index : indexes) {
    auto unique = MakeUnique(draft, *index);
    if (unique.ok() && table.key.empty() && CanBeKey(table, *unique, *index)) {
      table.key = unique->inputs;
      table.key_name = unique->name;
    } else if (index->primary()) {
      draft.problems.push_back(fmt::format(
          "primary key {} cannot be used: {}", Quoted(index->name()),
          unique.ok() ? "it is deferrable, or holds an array" : Message(unique.status())));
      return;
    } else if (unique.ok()) {
      if (std::ranges::count(table.uniques, unique->label, &Unique::label) > 0)
        unique->label += "::" + Escape(unique->name);
      table.uniques.push_back(*std::move(unique));
    } else {
      draft.to_leave_unenforced.push_back(
          {.name = index->name(),
           .reason = fmt::format("a unique index: {}", Message(unique.status()))});
    }
  }
  if (table.key.empty()) {
    draft.problems.emplace_back(
        "it has no primary key and no unique index on NOT NULL columns; add one");
  }
}

void AddBtree(Draft& draft, const schema::Index& index) {
  Btree btree{.name = index.name()};
  for (const auto* expressions : {&index.keys(), &index.included()}) {
    for (const std::string& sql : *expressions) {
      if (const auto part = PartOf(draft, sql); part.ok()) btree.columns.push_back(part->column);
    }
  }
  if (!index.predicate().empty()) {
    if (auto predicate = Compile(index.predicate(), draft.Words()); predicate.ok())
      btree.predicate = *std::move(predicate);
  }
  const bool can_grow = std::ranges::any_of(btree.columns, [&](size_t column) {
    const Type& type = draft.table.columns[column].type;
    return type.array || type.IsText() || type.IsJson() || type.kind == Kind::kBytea ||
           type.kind == Kind::kNumeric;
  });
  if (can_grow) draft.table.btrees.push_back(std::move(btree));
}

// Null if there is nothing for cellsync to test.
Check* AddCheck(Draft& draft, const schema::Check& check, const Vocabulary& words) {
  if (check.not_enforced() || draft.IsUnenforced(check.name())) return nullptr;
  auto condition =
      check.unknown().empty() ? Compile(check.sql(), words) : Invalid("it has {}", check.unknown());
  if (condition.ok())
    return &draft.table.checks.emplace_back(
        Check{.name = check.name(), .condition = *std::move(condition)});
  draft.to_leave_unenforced.push_back(
      {.name = check.name(), .reason = fmt::format("a CHECK: {}", Message(condition.status()))});
  return nullptr;
}

void AddTableCheck(Draft& draft, const schema::Check& source) {
  Check* check = AddCheck(draft, source, draft.Words());
  if (check != nullptr && !source.not_valid() && !check->condition.DependsOnZone())
    check->condition.CollectColumns(check->inputs.emplace());
}

void AddDomainChecks(Draft& draft, const schema::Column& source) {
  const auto column = draft.table.FindColumn(source.name());
  if (!column) return;
  for (const schema::Check& rule : source.domain_checks()) {
    Check* check = AddCheck(draft, rule, draft.WordsOfDomain(*column, rule.of_elements()));
    if (check == nullptr) continue;
    if (rule.of_elements()) check->elements_of = column;
    check->inputs = Columns{*column};
  }
}

}  // namespace

void AddConstraints(Draft& draft) {
  AddUniques(draft);
  for (size_t column = 0; column < draft.table.columns.size(); ++column) {
    if (!draft.table.IsKey(column)) draft.table.others.push_back(column);
  }
  for (const schema::Index& index : draft.source.indexes()) AddBtree(draft, index);
  for (const schema::Column& column : draft.source.columns()) AddDomainChecks(draft, column);
  for (const schema::Check& check : draft.source.checks()) AddTableCheck(draft, check);
  for (const schema::Obstacle& obstacle : draft.source.obstacles()) {
    if (!draft.IsUnenforced(obstacle.name()))
      draft.to_leave_unenforced.push_back(
          {.name = obstacle.name(), .reason = obstacle.what(), .kind = KindOf(obstacle)});
  }
}

}  // namespace cellsync
