// PL/pgSQL's own statements.
#include <fmt/format.h>

#include "core/plan/frame.h"
#include "core/routines/raising.h"
#include "core/values/printing.h"

namespace cellsync::routine {
namespace {

Rejection Raised(std::string_view sqlstate, std::string_view message) {
  return Reject(Code::kRaised, "{}", message).In(sqlstate);
}

}  // namespace

// An error that has no fault by now, such as an overflow, is PostgreSQL's to give. Which of several
// it meets first hangs on its plans.
StatusOr<Frame::Flow> Frame::RunSteps(const std::vector<Step>& steps) {
  for (const Step& step : steps) {
    StatusOr<Flow> flow = RunStep(step);
    if (flow.ok() && *flow == Flow::kOn) continue;
    if (flow.ok()) return flow;
    const bool is_final = IsTooLarge(flow.status()) || IsUnsure(flow.status());
    if (bench_.IsGuessing() && !is_final) {
      bench_.fault.reset();
      continue;
    }
    if (!bench_.fault)
      bench_.fault = step.line == 0
                         ? Reject(Code::kHandOver, "{}: every call", routine_.name)
                         : Reject(Code::kHandOver, "{}: line {}", routine_.name, step.line);
    return flow;
  }
  return Flow::kOn;
}

StatusOr<Frame::Flow> Frame::RunStep(const Step& step) {
  RETURN_IF_ERROR(bench_.Spend(1));
  for (const Shape& shape : step.needs) {
    if (slots_[shape.slot] != shape.name) return Invalid("the record has other fields, or none");
  }
  return std::visit([&](const auto& action) { return Do(step, action); }, step.action);
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): one of a set of overloads.
StatusOr<Frame::Flow> Frame::Do(const Step& /*step*/, const LeaveToPostgres& /*action*/) {
  return Unsure("the step is not compiled");
}

Status Frame::Store(const Targets& targets, Row row) {
  row.resize(targets.slots.size());
  for (size_t i = 0; i < row.size(); ++i) slots_[targets.slots[i]] = std::move(row[i]);
  for (const Shape& shape : targets.shapes) slots_[shape.slot] = shape.name;
  const auto is_set = [&](size_t slot) { return slots_[slot].has_value(); };
  return std::ranges::all_of(targets.not_null, is_set) ? OkStatus()
                                                       : Invalid("the variable cannot be NULL");
}

StatusOr<Frame::Flow> Frame::Do(const Step& /*step*/, const Assign& assign) {
  ASSIGN_OR_RETURN(Row row, EvaluateAll(assign.values));
  RETURN_IF_ERROR(Store(assign.targets, std::move(row)));
  return Flow::kOn;
}

StatusOr<Frame::Flow> Frame::Do(const Step& step, const If& branch) {
  ASSIGN_OR_RETURN(const bool holds, Holds(branch.condition));
  return RunSteps(holds ? step.body : step.otherwise);
}

StatusOr<Frame::Flow> Frame::Do(const Step& step, const Block& block) {
  StatusOr<Flow> flow = RunSteps(step.body);
  if (block.catches_errors && bench_.fault && bench_.fault->code != Code::kHandOver)
    bench_.fault.reset();
  if (flow.ok() && *flow == Flow::kJumps && jump_.depth == step.depth) return Flow::kOn;
  return flow;
}

StatusOr<Frame::Flow> Frame::Repeat(const Step& loop, Visit next) {
  for (;;) {
    RETURN_IF_ERROR(bench_.Spend(1));
    ASSIGN_OR_RETURN(const bool goes_on, next());
    if (!goes_on) return Flow::kOn;
    ASSIGN_OR_RETURN(const Flow flow, RunSteps(loop.body));
    if (flow == Flow::kReturns || (flow == Flow::kJumps && jump_.depth != loop.depth)) return flow;
    if (flow == Flow::kJumps && !jump_.continues) return Flow::kOn;
  }
}

// On guesses it might never end.
StatusOr<Frame::Flow> Frame::Do(const Step& step, const Loop& /*loop*/) {
  constexpr int kTurnsOnGuesses = 100;
  int guessed = 0;
  return Repeat(step, [&]() -> StatusOr<bool> {
    return !bench_.IsGuessing() || ++guessed <= kTurnsOnGuesses;
  });
}

StatusOr<Frame::Flow> Frame::Do(const Step& step, const CountedLoop& loop) {
  std::array<int64_t, 3> bounds{};
  auto* bound = bounds.begin();
  for (const Expression* expression : {&loop.first, &loop.last, &loop.stride}) {
    ASSIGN_OR_RETURN(const Value value, Evaluate(*expression));
    if (!value) return Invalid("a bound of FOR is NULL");
    *bound++ = ToNumber(*value).value_or(0);
  }
  const int64_t last = bounds[1];
  const int64_t stride = bounds[2];
  if (stride <= 0) return Invalid("FOR needs a positive stride");
  int64_t next = bounds[0];
  StatusOr<Flow> flow = Repeat(step, [&]() -> StatusOr<bool> {
    if (loop.descends ? next < last : next > last) return false;
    slots_[loop.slot] = std::to_string(next);
    next += loop.descends ? -stride : stride;
    return true;
  });
  SetFound(next != bounds[0]);
  return flow;
}

StatusOr<Frame::Flow> Frame::Do(const Step& step, const RowLoop& loop) {
  ASSIGN_OR_RETURN(Written all, Execute(loop.statement, SIZE_MAX));
  // FOREACH leaves its variable alone if there is no element.
  if (all.returned.empty() && !loop.is_over_array) RETURN_IF_ERROR(Store(loop.targets, {}));
  size_t next = 0;
  StatusOr<Flow> flow = Repeat(step, [&]() -> StatusOr<bool> {
    if (next == all.returned.size()) return false;
    RETURN_IF_ERROR(Store(loop.targets, std::move(all.returned[next++])));
    return true;
  });
  SetFound(next > 0);
  return flow;
}

StatusOr<Frame::Flow> Frame::Do(const Step& /*step*/, const Jump& jump) {
  jump_ = jump;
  return Flow::kJumps;
}

Status Frame::AddResult(Row row) {
  for (const Value& value : row) result_bytes_ += ValueView(value).value_or("").size() + 1;
  if (depth_ == 0 && result_bytes_ > kMaxResultBytes) return bench_.Fail(TooLargeResults());
  results_.push_back(std::move(row));
  return OkStatus();
}

StatusOr<Frame::Flow> Frame::Do(const Step& /*step*/, const RunSql& sql) {
  using Use = RunSql::Use;
  size_t most = sql.use == Use::kOnlyRow ? 2 : SIZE_MAX;
  if (sql.use == Use::kFirstRow || (sql.use == Use::kResults && !routine_.returns_set)) most = 1;
  ASSIGN_OR_RETURN(Written written, Execute(sql.statement, most));
  SetFound(written.count > 0);
  slots_[routine_.RowCountSlot()] = fmt::format_int(written.count).str();
  if (sql.use == Use::kNone) return Flow::kOn;
  if (sql.use == Use::kResults) {
    for (Row& row : std::span(written.returned).first(std::min(most, written.count)))
      RETURN_IF_ERROR(AddResult(std::move(row)));
    return Flow::kOn;
  }
  if (written.count == 0 && sql.use == Use::kOnlyRow)
    return bench_.Fail(Raised("P0002", "query returned no rows"));
  if (written.count > 1) return bench_.Fail(Raised("P0003", "query returned more than one row"));
  RETURN_IF_ERROR(Store(sql.targets, written.count == 0 ? Row() : std::move(written.returned[0])));
  return Flow::kOn;
}

StatusOr<std::string> Frame::TextOf(const Expression& expression) {
  ASSIGN_OR_RETURN(const Value value, Evaluate(expression));
  return value ? SessionText(expression.type, *value, bench_.circumstances.session) : "<NULL>";
}

StatusOr<Frame::Flow> Frame::Do(const Step& /*step*/, const Raise& raise) {
  ASSIGN_OR_RETURN(const Row options, EvaluateAll(raise.options));
  if (!std::ranges::all_of(options, &Value::has_value))
    return Invalid("an option of RAISE is NULL");
  Rejection rejection = Raised(raise.sqlstate, "");
  for (const Expression& part : raise.message) {
    ASSIGN_OR_RETURN(const std::string text, TextOf(part));
    rejection.message += text;
  }
  if (raise.code) {
    ASSIGN_OR_RETURN(const std::string name, TextOf(*raise.code));
    ASSIGN_OR_RETURN(rejection.sqlstate, SqlstateNamed(name));
  }
  if (raise.constraint) {
    ASSIGN_OR_RETURN(rejection.constraint, TextOf(*raise.constraint));
  }
  if (raise.is_error) return bench_.Fail(std::move(rejection));
  return Flow::kOn;
}

StatusOr<Frame::Flow> Frame::Do(const Step& /*step*/, const Return& result) {
  if (result.row) {
    ASSIGN_OR_RETURN(Row row, EvaluateAll(*result.row));
    RETURN_IF_ERROR(AddResult(std::move(row)));
  }
  // A guess that ends it early would hide the reads after it.
  return result.goes_on || bench_.IsGuessing() ? Flow::kOn : Flow::kReturns;
}

}  // namespace cellsync::routine
