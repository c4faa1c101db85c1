#include "core/plan/row_rules.h"

#include <algorithm>

#include "core/turns/hazards.h"
#include "core/values/array.h"
#include "core/values/json.h"
#include "core/values/number.h"
#include "core/values/sqlstate.h"

namespace cellsync {
namespace {

// The most that a btree takes for one row, with its header.
constexpr size_t kMaxIndexRowBytes = 2704;

bool Passes(const Type& type, ValueView value, Comparison comparison, ValueView operand) {
  if (value && operand) return Holds(comparison, Compare(type, *value, *operand));
  return !operand &&
         ((comparison == Comparison::kEq && !value) || (comparison == Comparison::kNe && value));
}

size_t RoundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// Exact for text and bytea, and never too little for the rest.
size_t StoredBytes(const Type& type, std::string_view value) {
  if (type.array) {
    size_t bytes = 28;
    const std::vector<Value> elements = Elements(type, value);
    for (const Value& element : elements)
      bytes += element ? RoundUp(StoredBytes(type.Element(), *element), 4) : 0;
    return bytes + (elements.size() / 8);
  }
  if (type.IsText()) return value.size() + 4;
  if (type.kind == Kind::kBytea) return (value.size() / 2) + 3;
  if (type.kind == Kind::kNumeric) return (value.size() / 2) + 12;
  if (type.IsJson())
    return value.size() + (16 * (1 + static_cast<size_t>(std::ranges::count_if(value, [](char c) {
                                   return c == ',' || c == '[' || c == '{';
                                 }))));
  if (type.kind == Kind::kSmallint || type.kind == Kind::kInteger) return 4;
  if (type.kind == Kind::kInet) return 24;
  return type.kind == Kind::kUuid || type.kind == Kind::kInterval ? 16 : 8;
}

// Whether PostgreSQL surely takes the row. It may still fit one that is too large by compressing
// it.
bool FitsIndex(const SizedIndex& index, RowView row) {
  if (index.predicate) {
    const auto is_held = index.predicate->IsTrueOf(row);
    if (!is_held.ok() || !*is_held) return is_held.ok();
  }
  size_t bytes = 0;
  size_t header = 8;
  for (const Expression& key : index.keys) {
    const bool is_column = key.op == Expression::Op::kColumn;
    const StatusOr<Value> computed = is_column ? Value() : key.Evaluate(row);
    if (!computed.ok()) return false;
    const ValueView value = is_column ? row[key.column] : ValueView(*computed);
    if (!value) header = 16;
    if (value) bytes += RoundUp(StoredBytes(key.type, *value), 8);
  }
  return header + bytes <= kMaxIndexRowBytes;
}

Fault TestNotNull(const Table& table, RowView row) {
  for (size_t column = 0; column < table.columns.size(); ++column) {
    if (row[column] || !table.columns[column].not_null) continue;
    return Reject(Code::kNotNull, "{}.{} cannot be null", table.name, table.columns[column].name);
  }
  return std::nullopt;
}

Fault TestCheck(const Table& table, const Check& check, RowView row,
                const Circumstances& circumstances) {
  const auto verdict = check.condition.Evaluate(row, &circumstances);
  if (IsUnsure(verdict.status())) return HandOver(table, check.name);
  if (!verdict.ok())
    return Reject(Code::kBadValue, "{}: check {}: {}", table.name, Quoted(check.name),
                  Message(verdict.status()))
        .In(SqlstateOf(verdict.status()));
  if (*verdict != "false") return std::nullopt;
  return Reject(Code::kCheck, "{}: the row violates check {}", table.name, Quoted(check.name))
      .Of(check.constraint);
}

Fault TestElements(const Table& table, const Check& check, RowView row,
                   const Circumstances& circumstances) {
  const size_t column = check.elements_of.value_or(0);
  for (const Value& element : Elements(table.columns[column].type, row[column].value_or("[]"))) {
    if (Fault fault = TestCheck(table, check, Row{element}, circumstances)) return fault;
  }
  return std::nullopt;
}

}  // namespace

Fault TestConditions(const Table& table, const std::vector<Condition>& conditions, RowView row) {
  for (const Condition& condition : conditions) {
    const Column& column = table.columns[condition.column];
    if (Passes(column.type, row[condition.column], condition.comparison, condition.value)) continue;
    return Reject(Code::kCondition, "{}.{} does not meet the condition", table.name, column.name);
  }
  return std::nullopt;
}

std::optional<int64_t> Incremented(const Type& type, int64_t amount, std::string_view value) {
  const std::optional<int64_t> start = ToNumber(value);
  int64_t sum = 0;
  if (!start || __builtin_add_overflow(*start, amount, &sum) || !Fits(type, sum))
    return std::nullopt;
  return sum;
}

StatusOr<Value> Assigned(const Type& type, const Assignment& assignment, ValueView value) {
  if (!value && assignment.how != Assignment::How::kAdd) return Value();
  if (assignment.how == Assignment::How::kIncr) {
    if (!value || !assignment.value) return Value(value);
    auto sum = type.IsNumber() ? Calculate(type, Arithmetic::kAdd, *value, *assignment.value)
                               : Combine(type, *value, Arithmetic::kAdd, type, *assignment.value);
    if (sum.ok() && type.precision >= 0) sum = Cast(type, type, *sum);
    return sum;
  }
  std::vector<Value> elements = Elements(type, value.value_or("[]"));
  const auto matches = [&](const Value& element) {
    return Passes(type.Element(), element, Comparison::kEq, assignment.value);
  };
  if (assignment.how == Assignment::How::kRemove) {
    std::erase_if(elements, matches);
  } else if (std::ranges::none_of(elements, matches)) {
    elements.push_back(assignment.value);
  }
  return ArrayOf(type, elements);
}

Fault Generate(const Table& table, PackedRow& row) {
  if (table.generated.empty() || !row) return std::nullopt;
  Row values = row.Unpacked();
  for (const size_t column : table.generated) {
    const std::optional<Expression>& expression = table.columns[column].default_value;
    auto value = expression ? expression->Evaluate(row) : Value();
    if (!value.ok()) return HandOver(table, table.columns[column].name);
    values[column] = *std::move(value);
  }
  row = PackedRow(ValueViews(values.begin(), values.end()), row);
  return std::nullopt;
}

Fault TestRow(const Table& table, RowView before, RowView row, const Circumstances& circumstances) {
  Fault is_null = TestNotNull(table, row);
  for (const Check& check : table.checks) {
    if (is_null && !check.comes_first) break;
    if (check.inputs && !Touches(before, row, *check.inputs)) continue;
    const auto test = check.elements_of ? TestElements : TestCheck;
    Fault fault = test(table, check, row, circumstances);
    // The NULL may be against a domain too, and come before this.
    const bool is_in_doubt = is_null || (check.elements_of && check.constraint.empty());
    if (fault) return is_in_doubt ? HandOver(table, check.name) : *std::move(fault);
  }
  if (is_null) return is_null;
  for (const SizedIndex& index : table.sized_indexes) {
    if (Touches(before, row, index.inputs) && !FitsIndex(index, row))
      return HandOver(table, index.name);
  }
  return std::nullopt;
}

}  // namespace cellsync
