#include "core/query/restrictions.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/setting_text.h"
#include "core/keyspace/row_format.h"
#include "core/sql/functions.h"
#include "core/values/array.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

using Op = Expression::Op;

constexpr size_t kMaxCombinations = 200'000;

bool KeepsApart(const Type& from, const Type& to) {
  if (to.precision >= 0) return false;
  if (from.IsText()) return to.kind == Kind::kText;
  const bool same_family = (from.IsExact() && to.IsExact()) || (from.IsFloat() && to.IsFloat()) ||
                           (from.IsMoment() && to.IsMoment());
  return same_family && to.kind >= from.kind;
}

Place PlaceOf(const Type& type, const std::string& value) {
  return IsOrderedByMember(type) ? Place{.text = KeyText(type.Unlimited(), value)}
                                 : Place{.score = Score(type, value)};
}

bool AreSame(const Expression& left, const Expression& right, size_t shift) {
  if (!IsSameNode(left, right)) return false;
  if (left.op == Op::kColumn && left.column + shift != right.column) return false;
  return std::ranges::equal(
      left.operands, right.operands, [&](const Expression& a, const Expression& b) {
        const Expression* plain_a = UnderlyingColumn(a);
        const Expression* plain_b = UnderlyingColumn(b);
        return plain_a != nullptr && plain_b != nullptr ? AreSame(*plain_a, *plain_b, shift)
                                                        : AreSame(a, b, shift);
      });
}

}  // namespace

std::optional<std::string> Exactly(const Type& column, const Type& type, const std::string& value) {
  const auto narrowed = Cast(type, column, value);
  if (!narrowed.ok()) return std::nullopt;
  const auto back = Cast(column, type.Unlimited(), *narrowed);
  if (!back.ok() || Compare(type, *back, value) != 0) return std::nullopt;
  return *narrowed;
}

std::string LikePrefix(const std::string& pattern) {
  std::string prefix;
  for (size_t i = 0; i < pattern.size() && pattern[i] != '%' && pattern[i] != '_'; ++i)
    prefix += pattern[pattern[i] == '\\' ? ++i : i];
  return prefix;
}

bool IsExactScore(const Type& type, double score) {
  if (type.IsFloat()) return score != HUGE_VAL;
  if (type.kind == Kind::kNumeric) return type.precision >= 0 && type.precision <= 15;
  return std::abs(score) < 0x1p53 || (std::isinf(score) && !type.IsNumber());
}

const Expression* UnderlyingColumn(const Expression& expression) {
  if (expression.op == Op::kColumn) return &expression;
  if (expression.op != Op::kCast) return nullptr;
  const Expression& inner = expression.operands[0];
  return KeepsApart(inner.type.Element(), expression.type.Element()) ? UnderlyingColumn(inner)
                                                                     : nullptr;
}

Restrictions::Restrictions(const Select& select, const Select::From& from)
    : select_(select), table_(*from.table), first_column_(from.first_column) {
  for (const Expression& condition : select.conditions) Note(condition);
}

std::optional<size_t> Restrictions::OwnColumn(const Expression& expression) const {
  const Expression* column = UnderlyingColumn(expression);
  if (column == nullptr || column->column < first_column_ ||
      column->column >= first_column_ + table_.columns.size())
    return std::nullopt;
  return column->column - first_column_;
}

void Restrictions::Note(const Expression& condition) {
  const Type truth{.kind = Kind::kBoolean};
  const std::vector<Expression>& operands = condition.operands;
  if (condition.op == Op::kColumn) {
    NoteValues(condition, truth, {"true"});
  } else if (condition.op == Op::kNot && operands[0].op == Op::kColumn) {
    NoteValues(operands[0], truth, {"false"});
  } else if (condition.op == Op::kCompare && operands[1].op == Op::kConstant) {
    NoteComparison(operands[0], condition.comparison, operands[1]);
  } else if (condition.op == Op::kCompare && operands[0].op == Op::kConstant) {
    NoteComparison(operands[1], Mirrored(condition.comparison), operands[0]);
  } else if (condition.op == Op::kAny && condition.comparison == Comparison::kEq) {
    NoteAny(operands[0], operands[1]);
  } else if (condition.op == Op::kLike) {
    if (const auto column = OwnColumn(operands[0]))
      NotePrefix(*column, condition.constant.value_or(""));
  }
}

void Restrictions::NoteValues(const Expression& subject, const Type& type,
                              const std::vector<Value>& values) {
  const bool lower = IsCallOf(subject, "lower");
  const auto column = OwnColumn(lower ? subject.operands[0] : subject);
  if (!column ||
      (lower && subject.collation.case_rules != table_.columns[*column].collation.case_rules))
    return;
  std::vector<std::string> possible;
  for (const Value& value : values) {
    const Value exact =
        !value || lower ? value : Exactly(table_.columns[*column].type, type, *value);
    if (exact) possible.push_back(*exact);
  }
  const auto [pinned, fresh] = (lower ? lowered_ : values_).try_emplace(*column, possible);
  if (!fresh && possible.size() < pinned->second.size()) pinned->second = possible;
}

void Restrictions::NoteAny(const Expression& left, const Expression& right) {
  if (right.op == Op::kConstant)
    return NoteValues(left, right.type.Element(),
                      Elements(right.type, right.constant.value_or("[]")));
  const auto column = OwnColumn(right);
  if (!column || left.op != Op::kConstant) return;
  const Type& type = table_.columns[*column].type;
  const Value element =
      left.constant ? Exactly(type.Element(), left.type, *left.constant) : std::nullopt;
  elements_[*column] = element ? std::vector{ArrayOf(type, {element})} : std::vector<std::string>();
}

void Restrictions::NoteComparison(const Expression& subject, Comparison comparison,
                                  const Expression& constant) {
  if (comparison == Comparison::kEq || !constant.constant)
    return NoteValues(subject, constant.type, {constant.constant});
  const auto column = OwnColumn(subject);
  if (!column || comparison == Comparison::kNe) return;
  const Type& type = table_.columns[*column].type;
  if (type.array || type.kind == Kind::kInet) return;
  ranges_.try_emplace(*column);
  // A real's score is of its printed digits, so the bound must be a real's too.
  const auto bound =
      type.kind == Kind::kReal ? Cast(constant.type, type, *constant.constant) : *constant.constant;
  if (!bound.ok()) return;
  const Place place = PlaceOf(type.kind == Kind::kReal ? type : constant.type, *bound);
  const bool sharp = IsOrderedByMember(type) || (IsExactScore(type, place.score) &&
                                                 Exactly(type, constant.type, *constant.constant));
  if (sharp) sharp_bounds_.insert(*column);
  const bool strict = comparison == Comparison::kLt || comparison == Comparison::kGt;
  Narrow(*column, comparison >= Comparison::kGt, {.place = place, .included = !strict || !sharp});
}

void Restrictions::NotePrefix(size_t column, const std::string& pattern) {
  const std::string prefix = LikePrefix(pattern);
  // A pattern that starts with a wildcard narrows nothing, but "%" alone is the empty prefix.
  if (prefix.empty() && !pattern.empty() && pattern != "%") return;
  const Place start = PlaceOf(table_.columns[column].type, prefix);
  Narrow(column, true, {.place = start});
  // No UTF-8 text has this byte.
  Narrow(column, false, {.place = {.text = start.text + '\xFF'}, .included = false});
}

void Restrictions::Narrow(size_t column, bool low, const Range::End& end) {
  std::optional<Range::End>& current = low ? ranges_[column].low : ranges_[column].high;
  const bool is_tighter =
      !current ||
      (end.place == current->place ? !end.included : (end.place > current->place) == low);
  if (is_tighter) current = end;
}

bool Combinations::AreTooMany() const { return Count() > kMaxCombinations; }

size_t Combinations::Count() const {
  size_t count = 1;
  for (const auto& [column, values] : choices_)
    count = std::min(count * values->size(), kMaxCombinations + 1);
  return count;
}

Row Combinations::At(size_t index) const {
  Row row(width_);
  for (const auto& [column, values] : choices_) {
    row[column] = (*values)[index % values->size()];
    index /= values->size();
  }
  return row;
}

std::optional<Combinations> Restrictions::Combine(
    const std::vector<std::pair<size_t, const Pins*>>& columns) const {
  Combinations::Choices choices;
  for (const auto& [column, pins] : columns) {
    const auto pinned = pins->find(column);
    if (pinned == pins->end()) return std::nullopt;
    choices.emplace_back(column, &pinned->second);
  }
  return Combinations(table_.columns.size(), std::move(choices));
}

std::optional<Combinations> Restrictions::Pinned(const Columns& columns, bool by_element) const {
  std::vector<std::pair<size_t, const Pins*>> sources;
  for (const size_t column : columns)
    sources.emplace_back(column,
                         by_element && table_.columns[column].type.array ? &elements_ : &values_);
  return Combine(sources);
}

std::optional<Combinations> Restrictions::Pinned(const Unique& unique) const {
  if (unique.predicate && !Requires(*unique.predicate)) return std::nullopt;
  std::vector<std::pair<size_t, const Pins*>> sources;
  sources.reserve(unique.parts.size());
  for (const Unique::Part& part : unique.parts)
    sources.emplace_back(part.column,
                         part.lower && lowered_.contains(part.column) ? &lowered_ : &values_);
  return Combine(sources);
}

std::optional<std::vector<Range>> Restrictions::Ranges(size_t column) const {
  if (const auto pinned = values_.find(column); pinned != values_.end()) {
    std::vector<Range> ranges;
    for (const std::string& value : pinned->second) {
      const Range::End end{.place = PlaceOf(table_.columns[column].type, value)};
      ranges.push_back({.low = end, .high = end});
    }
    return ranges;
  }
  const auto range = ranges_.find(column);
  if (range == ranges_.end()) return std::nullopt;
  return std::vector{range->second};
}

bool Restrictions::Requires(const Expression& predicate) const {
  if (predicate.op == Op::kAnd)
    return std::ranges::all_of(predicate.operands,
                               [&](const Expression& part) { return Requires(part); });
  return std::ranges::any_of(select_.conditions, [&](const Expression& condition) {
    return AreSame(predicate, condition, first_column_);
  });
}

size_t Restrictions::SharpBounds(size_t column) const {
  return values_.contains(column) ? 0 : sharp_bounds_.count(column);
}

bool Restrictions::IsFixed(size_t column) const {
  const auto pinned = values_.find(column);
  return pinned != values_.end() && pinned->second.size() == 1;
}

bool Restrictions::Implies(const Expression& predicate, const Expression& condition) const {
  if (predicate.op != Op::kAnd) return AreSame(predicate, condition, first_column_);
  return std::ranges::any_of(predicate.operands,
                             [&](const Expression& part) { return Implies(part, condition); });
}

// A group of an array stands for one of its elements, and says nothing of the others.
bool Restrictions::HoldsInGroups(const Expression& condition, const Columns& by,
                                 const Combinations& groups) const {
  Columns inputs;
  condition.CollectColumns(inputs);
  const bool finds_element = condition.op == Op::kAny && OwnColumn(condition.operands[1]);
  const auto is_settled = [&](size_t input) {
    const bool is_grouped =
        input >= first_column_ && std::ranges::count(by, input - first_column_) > 0;
    return is_grouped && (finds_element || !select_.ColumnAt(input).type.array);
  };
  if (!std::ranges::all_of(inputs, is_settled)) return false;
  // Any other could tell equal values apart, as a cast to text does 1.0 and 1.00.
  const bool compares =
      condition.op == Op::kCompare || condition.op == Op::kAny || condition.op == Op::kNot;
  const auto is_plain = [](const Expression& one) {
    return one.op == Op::kConstant || UnderlyingColumn(one) != nullptr;
  };
  if (condition.op != Op::kColumn &&
      !(compares && std::ranges::all_of(condition.operands, is_plain)))
    return false;
  for (size_t i = 0; i < groups.Count(); ++i) {
    Row row = groups.At(i);
    row.insert(row.begin(), first_column_, std::nullopt);
    if (!condition.IsTrueOf(row).value_or(false)) return false;
  }
  return true;
}

std::vector<const Expression*> Restrictions::Beyond(const Grouping& index,
                                                    const Combinations& groups) const {
  std::vector<const Expression*> rest;
  for (const Expression& condition : select_.conditions) {
    if (index.predicate && Implies(*index.predicate, condition)) continue;
    if (!HoldsInGroups(condition, index.by, groups)) rest.push_back(&condition);
  }
  return rest;
}

// A ranking, if more than the first sort key and the primary key decides the order.
std::vector<std::string> Restrictions::OrderToSuggest(std::optional<size_t> by) const {
  Columns sorted;
  std::vector<std::string> ranking;
  for (const SortKey& key : select_.order) {
    if (select_.Holder(key.column).first_column != first_column_) break;
    const Column& column = select_.ColumnAt(key.column);
    if (!CanOrderIndex(column.type)) break;
    sorted.push_back(key.column - first_column_);
    ranking.push_back(column.name + (key.descending ? " desc" : ""));
  }
  const std::optional<size_t> bounded =
      ranges_.empty() ? std::nullopt : std::optional(ranges_.begin()->first);
  if (sorted.size() > 1 && !table_.IsKey(sorted[1]) && bounded.value_or(sorted[0]) == sorted[0])
    return ranking;
  const std::optional<size_t> order = bounded || sorted.empty() ? bounded : sorted[0];
  if (!order || order == by) return {};
  return {table_.columns[*order].name};
}

std::optional<std::string> Restrictions::IndexToAdd() const {
  std::optional<size_t> by;
  if (!elements_.empty()) by = elements_.begin()->first;
  for (const auto& [column, values] : values_) {
    if (!by && !table_.columns[column].type.array) by = column;
  }
  const std::vector<std::string> order = OrderToSuggest(by);
  if (!by && order.empty()) return std::nullopt;
  std::string name = "by";
  std::vector<std::string> by_names;
  if (by) name += "_" + by_names.emplace_back(table_.columns[*by].name);
  if (!order.empty())
    name += "_" + (order.size() == 1 ? order[0] : select_.ColumnAt(select_.order[0].column).name);
  return IndexSetting(name, by_names, order);
}

}  // namespace cellsync
