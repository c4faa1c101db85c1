#include "core/routines/access.h"

#include <algorithm>
#include <map>

#include "core/sql/functions.h"

namespace cellsync::routine {
namespace {

using Op = Expression::Op;
using By = TableAccess::By;

// Without a cast that keeps equal values equal.
const Expression& Uncast(const Expression& expression) {
  if (expression.op != Op::kCast || expression.type.precision >= 0) return expression;
  const Expression& inner = expression.operands[0];
  const bool widens =
      inner.type.IsExact() && expression.type.IsExact() && inner.type.kind < expression.type.kind;
  return widens || (inner.type.IsText() && expression.type.Is(Kind::kText)) ? inner : expression;
}

bool IsSame(const Expression& ours, size_t first_slot, const Expression& predicate) {
  if (ours.op != predicate.op || ours.operands.size() != predicate.operands.size()) return false;
  if (ours.op == Op::kColumn) return ours.column == first_slot + predicate.column;
  return IsSameNode(ours, predicate) &&
         std::ranges::equal(ours.operands, predicate.operands,
                            [&](const Expression& one, const Expression& other) {
                              return IsSame(one, first_slot, other);
                            });
}

bool Reads(const Expression& expression, const Source& source) {
  Columns slots;
  expression.CollectColumns(slots);
  return std::ranges::any_of(slots, [&](size_t slot) {
    return slot >= source.first_slot && slot < source.first_slot + source.width;
  });
}

bool ReadsAny(const Expression& expression, const std::vector<Source>& sources) {
  return std::ranges::any_of(sources,
                             [&](const Source& source) { return Reads(expression, source); });
}

// A column, or lower() of it, to what it must equal.
using Equalities = std::map<std::pair<size_t, bool>, Expression>;

void AddEquality(const Expression& side, const Expression& value, const Source& source,
                 const std::vector<Source>& unbound, Equalities& equalities) {
  const bool is_lowered = IsCallOf(side, "lower");
  const Expression& column = Uncast(is_lowered ? side.operands[0] : side);
  if (column.op != Op::kColumn || !Reads(column, source) || ReadsAny(value, unbound) ||
      value.IsRandom())
    return;
  const Type given = value.type.Element();
  if (column.type.array || (column.type.IsMoment() && column.type.kind != given.kind)) return;
  const auto [known, is_new] =
      equalities.try_emplace({column.column - source.first_slot, is_lowered}, Uncast(value));
  if (!is_new && known->second.type.array) known->second = Uncast(value);
}

Equalities EqualitiesOf(const Source& source, const std::vector<Expression>& conditions,
                        const std::vector<Source>& unbound) {
  Equalities equalities;
  for (const Expression& condition : conditions) {
    if ((condition.op != Op::kCompare && condition.op != Op::kAny) ||
        condition.comparison != Comparison::kEq)
      continue;
    AddEquality(condition.operands[0], condition.operands[1], source, unbound, equalities);
    if (condition.op == Op::kCompare)
      AddEquality(condition.operands[1], condition.operands[0], source, unbound, equalities);
  }
  return equalities;
}

std::vector<Unique::Part> Plain(const Columns& columns) {
  std::vector<Unique::Part> parts;
  for (const size_t column : columns) parts.push_back({.column = column});
  return parts;
}

std::optional<TableAccess> Through(TableAccess access, const std::vector<Unique::Part>& parts,
                                   const Equalities& equalities) {
  for (const Unique::Part& part : parts) {
    auto value = equalities.find({part.column, false});
    if (value == equalities.end() && part.lower) value = equalities.find({part.column, true});
    if (value == equalities.end()) return std::nullopt;
    access.columns.push_back(part.column);
    access.values.push_back(value->second);
  }
  const auto lists = std::ranges::count_if(
      access.values, [](const Expression& value) { return value.type.array; });
  return parts.empty() || lists > 1 ? std::nullopt : std::optional(std::move(access));
}

std::optional<TableAccess> ChooseAccess(const Model& model, const Table& table,
                                        const Source& source,
                                        const std::vector<Expression>& conditions,
                                        const std::vector<Source>& unbound) {
  const Equalities equalities = EqualitiesOf(source, conditions, unbound);
  std::optional<TableAccess> best = Through({.table = &table}, Plain(table.key), equalities);
  for (size_t i = 0; i < table.uniques.size() && !best; ++i) {
    const Unique& unique = table.uniques[i];
    if (!unique.predicate || Implies(conditions, source.first_slot, *unique.predicate))
      best = Through({.table = &table, .by = By::kUnique, .part = i}, unique.parts, equalities);
  }
  if (best) return best;
  // More columns make a smaller group, and so, as a rule, does the owner's.
  const auto rank = [&](const TableAccess& access) {
    return std::pair(access.columns.size(), access.columns[0] == table.key[0]);
  };
  const auto consider = [&](By by, size_t part, const Columns& columns) {
    auto access = Through({.table = &table, .by = by, .part = part}, Plain(columns), equalities);
    if (access && (!best || rank(*access) > rank(*best))) best = std::move(access);
  };
  for (const size_t id : table.foreign_keys)
    consider(By::kForeignKey, id, model.foreign_keys[id].columns);
  for (size_t i = 0; i < table.indexes.size(); ++i) {
    const Grouping& index = table.indexes[i];
    if (!index.predicate || Implies(conditions, source.first_slot, *index.predicate))
      consider(By::kIndex, i, index.by);
  }
  return best;
}

// For a condition that is an OR, each side of which finds its rows without a scan.
std::optional<TableAccess> ChooseForEachSide(const Model& model, const Table& table,
                                             const Source& source, const Expression& condition,
                                             const std::vector<Source>& unbound) {
  if (condition.op != Op::kOr) return std::nullopt;
  std::optional<TableAccess> all;
  for (const Expression& side : condition.operands) {
    std::vector<Expression> conjuncts;
    AddConjuncts(side, conjuncts);
    auto access = ChooseAccess(model, table, source, conjuncts, unbound);
    if (!access) return std::nullopt;
    if (all) {
      all->others.push_back(*std::move(access));
    } else {
      all = std::move(access);
    }
  }
  return all;
}

// Whether it can be joined next. A table is given its access.
bool Prepare(const Model& model, const Routine& routine, Source& source,
             const std::vector<Expression>& conditions, const std::vector<Source>& unbound) {
  const auto is_unbound = [&](const Expression& argument) { return ReadsAny(argument, unbound); };
  if (const auto* call = std::get_if<RowCall>(&source.rows))
    return std::ranges::none_of(call->arguments, is_unbound);
  if (const auto* call = std::get_if<RoutineCall>(&source.rows)) {
    return std::ranges::none_of(std::get<CallSite>(routine.outsides[call->site]).arguments,
                                [&](const std::optional<Expression>& argument) {
                                  return argument && is_unbound(*argument);
                                });
  }
  auto* access = std::get_if<TableAccess>(&source.rows);
  if (access == nullptr) return true;
  const std::vector<Expression>& known = source.is_outer ? source.join_conditions : conditions;
  auto chosen = ChooseAccess(model, *access->table, source, known, unbound);
  for (const Expression& condition : known) {
    if (!chosen) chosen = ChooseForEachSide(model, *access->table, source, condition, unbound);
  }
  if (chosen) *access = *std::move(chosen);
  return !access->columns.empty();
}

void MoveTestable(std::vector<Expression>& conditions, const std::vector<Source>& unbound,
                  std::vector<Expression>& filters) {
  // A volatile one is tested for each row of the whole join.
  const auto has_to_wait = [&](const Expression& one) {
    return ReadsAny(one, unbound) || (one.IsRandom() && !unbound.empty());
  };
  const auto testable = std::ranges::stable_partition(conditions, has_to_wait);
  std::ranges::move(testable, std::back_inserter(filters));
  conditions.erase(testable.begin(), testable.end());
}

bool FollowsFromParameters(const Expression& value, size_t parameters) {
  if (value.op == Op::kColumn) return value.column < parameters;
  if (value.op == Op::kNow || value.op == Op::kOutside || value.op == Op::kRandomUuid) return false;
  return std::ranges::all_of(value.operands, [&](const Expression& operand) {
    return FollowsFromParameters(operand, parameters);
  });
}

}  // namespace

bool Implies(const std::vector<Expression>& conditions, size_t first_slot,
             const Expression& predicate) {
  std::vector<Expression> parts;
  AddConjuncts(predicate, parts);
  return std::ranges::all_of(parts, [&](const Expression& part) {
    return std::ranges::any_of(conditions, [&](const Expression& condition) {
      return IsSame(condition, first_slot, part);
    });
  });
}

Status PlanJoins(const Model& model, const Routine& routine, Query& query,
                 std::vector<Expression> conditions) {
  std::vector<Source> unbound = std::exchange(query.sources, {});
  MoveTestable(conditions, unbound, query.filters);
  while (!unbound.empty()) {
    size_t next = 0;
    for (; next < unbound.size(); ++next) {
      // An outer join comes after all that is written before it.
      const bool must_wait = unbound[next].is_outer && next > 0;
      if (must_wait) continue;
      if (Prepare(model, routine, unbound[next], conditions, unbound)) break;
    }
    if (next == unbound.size()) {
      const auto* access = std::get_if<TableAccess>(&unbound[0].rows);
      return Invalid(
          "it would scan {}: no condition gives its key, a unique value, a foreign key or the `by` "
          "of an index",
          access != nullptr ? access->table->name : "a table");
    }
    query.sources.push_back(std::move(unbound[next]));
    unbound.erase(unbound.begin() + static_cast<ptrdiff_t>(next));
    MoveTestable(conditions, unbound, query.sources.back().filters);
  }
  return OkStatus();
}

void Foresee(const TableAccess& access, Routine& routine) {
  const auto is_at_hand = [&](const Expression& value) {
    return !value.type.array && FollowsFromParameters(value, routine.parameters.size());
  };
  if (access.by == By::kKey && std::ranges::all_of(access.values, is_at_hand))
    routine.foreseen.push_back(access);
}

}  // namespace cellsync::routine
