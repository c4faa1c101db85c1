#include "core/plan/event_runner.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/events/parse.h"
#include "core/model/row_keys.h"
#include "core/plan/row_rules.h"
#include "core/turns/hazards.h"
#include "core/values/number.h"
#include "core/values/sqlstate.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

using How = Assignment::How;
using Verb = Op::Verb;

// Each attempt starts from the top, so a long chain of reads would take their square.
constexpr int kMostAttempts = 50;

std::string ReturnedJson(const Op& op, RowView row) {
  if (op.returning.empty() || !row) return "null";
  JsonMembers members;
  for (const size_t index : op.returning) {
    const Column& column = op.table->columns[index];
    AppendJson(members.emplace_back(column.name, "").second, column.type, row[index]);
  }
  return JsonbObject(std::move(members));
}

}  // namespace

Fault EventRunner::Run() {
  const bool has_results = std::ranges::any_of(event_.ops, &Op::HasResult);
  rows_.reserve(event_.ops.size());
  for (const Op& op : event_.ops) {
    rows_.emplace_back();
    Fault fault = op.verb == Verb::kCall ? Call(op) : RunOp(op);
    if (!fault && has_results && op.verb != Verb::kCall) {
      const PackedRow written = std::exchange(written_, {});
      fault = AddResult(ReturnedJson(op, written ? written : rows_.back()));
    }
    // After a miss the fault may be unfounded, and going on finds the later ops' reads.
    if (!fault || (facts_.Misses() > misses_before_ && fault->code != Code::kTooLarge)) continue;
    if (fault->code != Code::kTooLarge) fault->op = rows_.size() - 1;
    return fault;
  }
  return transaction_.Commit();
}

Fault EventRunner::AddResult(const std::string& json) {
  if (!results_.empty()) results_ += ", ";
  results_ += json;
  return results_.size() > kMaxResultBytes ? Fault(TooLargeResults()) : std::nullopt;
}

Fault EventRunner::Call(const Op& op) {
  const routine::Routine* called = library_.listed[op.function - model_.functions.data()];
  if (called == nullptr || event_.attempts > kMostAttempts)
    return Reject(Code::kHandOver, "{}: {}", op.function->name,
                  called == nullptr ? "every call" : "many rounds of reads");
  if (!workbench_) {
    workbench_.emplace(
        routine::Workbench{.model = model_,
                           .facts = facts_,
                           .ledger = ledger_,
                           .circumstances = circumstances_,
                           .defaults = defaults_,
                           .transaction = transaction_,
                           .misses_before = misses_before_,
                           .work_before = circumstances_.work,
                           .random = routine::RandomStream(event_.seed.value_or(0))});
  }
  std::string json;
  if (Fault fault = routine::RunCall(*workbench_, *called, op, json)) return fault;
  return AddResult(json);
}

Fault EventRunner::Write(const Op& op, std::string key, PackedRow before, PackedRow after) {
  const auto is_assigned = [&](size_t column) {
    return std::ranges::count(op.assignments, column, &Assignment::column) > 0;
  };
  if (!op.returning.empty() && !written_) written_ = after;
  return transaction_.Write(*op.table, is_assigned, std::move(key), std::move(before),
                            std::move(after));
}

Fault EventRunner::RunOp(const Op& op) {
  const Table& table = *op.table;
  if (!table.hazards.empty()) {
    if (Fault fault = TestGiven(op)) return fault;
  }
  if (op.verb == Verb::kInsert) return Insert(op);
  auto found = transaction_.Find(table, op.address);
  if (Fault fault = transaction_.TestBytes()) return fault;
  if (found.empty()) {
    // A key of a type that only PostgreSQL reads may be there under another spelling.
    if (!op.address.unique && table.HasOpaqueKey()) return HandOver(table, table.key_name);
    if (op.verb == Verb::kUpsert) return Insert(op);
    if (op.optional) return std::nullopt;
    return NoSuchRow(op);
  }
  Fault unmet;
  for (auto& [key, row] : found) {
    // What the op did to the row before may have cascaded to this one.
    if (rows_.back()) row = facts_.Get(FactRef::OfRow(table, key));
    if (!row) continue;
    unmet = TestConditions(table, op.conditions, row);
    if (unmet) continue;
    if (!rows_.back()) rows_.back() = row;
    if (Fault fault = RunOn(op, std::move(key), std::move(row))) return fault;
  }
  return rows_.back() || op.optional ? std::nullopt : std::move(unmet);
}

Fault EventRunner::RunOn(const Op& op, std::string key, PackedRow row) {
  if (op.verb == Verb::kDelete) return Write(op, std::move(key), std::move(row), {});
  return op.assignments.empty() ? std::nullopt : Update(op, std::move(key), std::move(row));
}

Fault EventRunner::Insert(const Op& op) {
  const Table& table = *op.table;
  ValueViews start = op.key_columns ? op.key_columns.Views() : ValueViews(table.columns.size());
  Row defaults(start.size());
  for (size_t column = 0; column < start.size(); ++column) {
    const auto assignment = std::ranges::find(op.assignments, column, &Assignment::column);
    const auto is_assigned_by = [&](How how) {
      return assignment != op.assignments.end() && assignment->how == how;
    };
    if (start[column] || is_assigned_by(How::kSet) || is_assigned_by(How::kRef)) continue;
    if (Fault fault = defaults_.Fill(table, column, defaults[column])) return fault;
    start[column] = defaults[column];
    if (!start[column] && is_assigned_by(How::kIncr)) start[column] = "0";
  }
  PackedRow row;
  if (Fault fault = AssignAll(op, start, row)) return fault;
  for (size_t column = 0; column < row.Size(); ++column)
    ledger_.RaisePast(table.columns[column], row[column]);
  std::string key = RowKey(table, row);
  rows_.back() = row;
  return Write(op, std::move(key), {}, std::move(row));
}

Fault EventRunner::Update(const Op& op, std::string key, PackedRow before) {
  const Table& table = *op.table;
  PackedRow row = before;
  ValueViews values = before.Views();
  if (Fault fault = AssignAll(op, values, row)) return fault;
  if (Touches(before, row, table.key))
    return Reject(Code::kMalformed, "the primary key of {} cannot be changed", table.name);
  for (const Assignment& assignment : op.assignments) {
    const Column& column = table.columns[assignment.column];
    const ValueView value = row[assignment.column];
    if (!column.sequence || value == before[assignment.column]) continue;
    if (column.always_identity)
      return BadValue(table, assignment.column, "it is GENERATED ALWAYS",
                      sqlstate::kGeneratedAlways);
    ledger_.RaisePast(column, value);
  }
  return Write(op, std::move(key), std::move(before), std::move(row));
}

Fault EventRunner::AssignAll(const Op& op, std::span<ValueView> values, PackedRow& row) const {
  // `values` points into these, so they must not move.
  absl::InlinedVector<Value, 4> results;
  absl::InlinedVector<fmt::format_int, 4> sums;
  results.reserve(op.assignments.size());
  sums.reserve(op.assignments.size());
  for (const Assignment& assignment : op.assignments) {
    const Type& type = op.table->columns[assignment.column].type;
    ValueView& value = values[assignment.column];
    if (assignment.how == How::kSet) {
      value = assignment.value;
    } else if (assignment.amount) {
      if (!value) continue;
      const std::optional<int64_t> sum = Incremented(type, *assignment.amount, *value);
      if (!sum)
        return BadValue(*op.table, assignment.column, "out of range for " + type.Name(),
                        sqlstate::kOutOfRange);
      const fmt::format_int& digits = sums.emplace_back(*sum);
      value = std::string_view(digits.data(), digits.size());
    } else {
      if (assignment.how == How::kRef && event_.ops[assignment.op].table->HasOpaqueKey())
        return HandOver(*op.table, op.table->columns[assignment.column].name);
      auto result = assignment.how == How::kRef ? ReferredKey(type, assignment.op)
                                                : Assigned(type, assignment, value);
      if (!result.ok()) return BadValue(*op.table, assignment.column, result.status());
      value = results.emplace_back(*std::move(result));
    }
  }
  row = PackedRow(values, row);
  return Generate(*op.table, row);
}

StatusOr<Value> EventRunner::ReferredKey(const Type& type, size_t op) const {
  const Table& source = *event_.ops[op].table;
  const ValueView key = rows_[op] ? rows_[op][source.key[0]] : std::nullopt;
  if (!key) return Value();
  return Cast(source.columns[source.key[0]].type, type, *key);
}

Effects EventRunner::TakeEffects() {
  Effects effects{.results = std::move(results_)};
  for (size_t i = 0; i < rows_.size(); ++i) {
    if (i > 0) effects.keys += ", ";
    if (rows_[i]) {
      AppendKeyJson(effects.keys, *event_.ops[i].table, rows_[i]);
    } else {
      effects.keys += "null";
    }
  }
  return effects;
}

Rejection NoSuchRow(const Op& op) {
  return Reject(Code::kNotFound, "{} has no row {}", op.table->name,
                Quoted(AsField(op.address.text)));
}

}  // namespace cellsync
