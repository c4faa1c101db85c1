#include "core/turns/hazards.h"

namespace cellsync {
namespace {

using Occasion = Hazard::Occasion;
using Updates = Hazard::Updates;
using Verb = Op::Verb;

bool Assigns(const Op& op, size_t column) {
  return std::ranges::count(op.assignments, column, &Assignment::column) > 0;
}

// The planner does know what NULL is, in any type.
bool GivesValue(const Op& op, size_t column) {
  const auto assigns_value = [&](const Assignment& assignment) {
    return assignment.column == column &&
           (assignment.value || assignment.how != Assignment::How::kSet);
  };
  const auto tests_value = [&](const Condition& test) {
    return test.column == column && test.value;
  };
  return std::ranges::any_of(op.assignments, assigns_value) ||
         std::ranges::any_of(op.conditions, tests_value);
}

bool IsSetOffBy(const Hazard& hazard, RowView before, RowView after,
                const std::function<bool(size_t)>& is_assigned) {
  if (!after) return hazard.on_delete;
  if (hazard.spares_nulls &&
      std::ranges::any_of(hazard.columns, [&](size_t column) { return !after[column]; }))
    return false;
  if (!before) return hazard.on_insert;
  switch (hazard.updates) {
    case Updates::kAssigning: return std::ranges::any_of(hazard.columns, is_assigned);
    case Updates::kChanging: return Touches(before, after, hazard.columns);
    default: return hazard.updates == Updates::kAll;
  }
}

// An error in it counts too, since that is PostgreSQL's to give.
bool MayHold(const Expression& condition, size_t width, RowView before, RowView after,
             const Circumstances& circumstances) {
  ValueViews both(2 * width);
  for (size_t column = 0; column < width; ++column) {
    if (before) both[column] = before[column];
    if (after) both[width + column] = after[column];
  }
  const auto verdict = condition.Evaluate(PackedRow(both), &circumstances);
  return !verdict.ok() || *verdict == "true";
}

bool IsSureOf(const Hazard& hazard, const Op& op) {
  const auto is_assigned = [&](size_t column) { return Assigns(op, column); };
  const bool assigns_one = std::ranges::any_of(hazard.columns, is_assigned);
  if (hazard.occasion == Occasion::kOmitting) return op.verb == Verb::kInsert && !assigns_one;
  if (hazard.condition) return false;
  if (op.verb == Verb::kDelete) return hazard.on_delete;
  const auto is_given = [&](size_t column) { return GivesValue(op, column); };
  if (hazard.spares_nulls && !std::ranges::all_of(hazard.columns, is_given)) return false;
  const bool as_update = hazard.updates == Updates::kAll
                             ? !op.assignments.empty()
                             : hazard.updates != Updates::kNone && assigns_one;
  return (op.verb == Verb::kUpdate || hazard.on_insert) && (op.verb == Verb::kInsert || as_update);
}

Fault TestColumn(const Table& table, Occasion occasion, size_t column) {
  for (const Hazard& hazard : table.hazards) {
    if (hazard.occasion == occasion && hazard.columns[0] == column)
      return HandOver(table, hazard.name);
  }
  return std::nullopt;
}

}  // namespace

Rejection HandOver(const Table& table, std::string_view name) {
  return Reject(Code::kHandOver, "{}: {}", table.name, name);
}

Fault TestGiven(const Op& op) {
  const Table& table = *op.table;
  if (op.address.by_postgres != nullptr) return HandOver(table, op.address.by_postgres->name);
  if (table.is_only_in_postgres && op.verb != Verb::kInsert) return HandOver(table, "place");
  for (const Hazard& hazard : table.hazards) {
    if (hazard.occasion == Occasion::kGiving && GivesValue(op, hazard.columns[0]))
      return HandOver(table, hazard.name);
  }
  return std::nullopt;
}

Fault TestGiven(const Table& table, size_t column) {
  return TestColumn(table, Occasion::kGiving, column);
}

Fault TestOmitted(const Table& table, size_t column) {
  return TestColumn(table, Occasion::kOmitting, column);
}

Fault TestChange(const Table& table, RowView before, RowView after,
                 const std::function<bool(size_t)>& is_assigned,
                 const Circumstances& circumstances) {
  for (const Hazard& hazard : table.hazards) {
    if (!IsSetOffBy(hazard, before, after, is_assigned)) continue;
    if (!hazard.condition ||
        MayHold(*hazard.condition, table.columns.size(), before, after, circumstances))
      return HandOver(table, hazard.name);
  }
  return std::nullopt;
}

Fault TestStatement(const Table& table, bool deletes) {
  for (const Hazard& hazard : table.hazards) {
    const bool is_of_verb = deletes ? hazard.on_delete : hazard.updates != Updates::kNone;
    if (hazard.per_statement && is_of_verb) return HandOver(table, hazard.name);
  }
  return std::nullopt;
}

Fault TestEvent(const Event& event) {
  for (const Op& op : event.ops) {
    if (op.is_for_postgres) return Reject(Code::kHandOver, "{}: every call", op.function->name);
    if (op.verb == Verb::kCall) continue;
    if (Fault fault = TestGiven(op)) return fault;
    for (const Hazard& hazard : op.table->hazards) {
      if (IsSureOf(hazard, op)) return HandOver(*op.table, hazard.name);
    }
  }
  return std::nullopt;
}

}  // namespace cellsync
