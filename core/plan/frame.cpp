#include "core/plan/frame.h"

#include "core/sql/functions.h"
#include "core/values/array.h"
#include "core/values/value.h"

namespace cellsync::routine {
namespace {

// About 20 ms, and PostgreSQL gets the event.
constexpr size_t kMostWork = 400'000;
constexpr size_t kWorkLikeOneChange = 32;
constexpr int kMostDepth = 32;
constexpr int kMostDepthOnGuesses = 4;

std::string RowJson(const Routine& routine, const Row& row) {
  JsonMembers members;
  for (size_t i = 0; i < row.size(); ++i)
    AppendJson(members.emplace_back(routine.results[i].name, "").second, routine.results[i].type,
               row[i]);
  return routine.returns_row ? JsonbObject(std::move(members)) : std::move(members[0].second);
}

std::string ResultJson(const Routine& routine, const Rows& rows) {
  if (routine.results.empty()) return "null";
  if (!routine.returns_set) return rows.empty() ? "null" : RowJson(routine, rows[0]);
  std::vector<std::string> items;
  for (const Row& row : rows) items.push_back(RowJson(routine, row));
  return JsonbArray(items);
}

Reach PassedOn(const Routine& routine, Reach by_caller, const CallSite* site) {
  return std::min({by_caller, site != nullptr ? site->reach : Reach::kWrites,
                   routine.is_volatile ? Reach::kWrites : Reach::kReads});
}

}  // namespace

Status Workbench::Fail(Fault cause) {
  if (!cause) return OkStatus();
  fault = std::move(cause);
  return Invalid("the event has a fault");
}

Status Workbench::Spend(size_t work) {
  circumstances.work += work;
  return circumstances.work - work_before > kMostWork ? TooLarge("it takes too long") : OkStatus();
}

Fault RunCall(Workbench& bench, const Routine& routine, const Op& call, std::string& json) {
  Frame::Arguments arguments(routine.parameters.size());
  for (const Assignment& argument : call.assignments) arguments[argument.column] = argument.value;
  const size_t work_before = bench.circumstances.work;
  const StatusOr<Rows> rows = Frame(bench, routine, nullptr, nullptr).Run(std::move(arguments));
  bench.ledger.AddWork((bench.circumstances.work - work_before) / kWorkLikeOneChange);
  if (rows.ok()) {
    json = ResultJson(routine, *rows);
    return std::nullopt;
  }
  return bench.fault ? std::exchange(bench.fault, {})
                     : Reject(Code::kHandOver, "{}: a default", routine.name);
}

// A stable routine reads as the statement that calls it does.
Frame::Frame(Workbench& bench, const Routine& routine, const Frame* caller, const CallSite* site)
    : bench_(bench),
      routine_(routine),
      outer_(std::exchange(bench.circumstances.surroundings, this)),
      depth_(caller != nullptr ? caller->depth_ + 1 : 0),
      passed_on_(PassedOn(routine, caller != nullptr ? caller->passed_on_ : Reach::kWrites, site)),
      reach_(routine.is_volatile || caller == nullptr ? passed_on_
                                                      : std::min(caller->reach_, Reach::kReads)),
      slots_(routine.is_read.size()) {}

Frame::~Frame() { bench_.circumstances.surroundings = outer_; }

StatusOr<Rows> Frame::Run(Arguments arguments) {
  if (depth_ > (bench_.IsGuessing() ? kMostDepthOnGuesses : kMostDepth))
    return Unsure("the calls nest too deep");
  RETURN_IF_ERROR(bench_.Spend(slots_.size() / 4));
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::optional<Expression>& otherwise = routine_.defaults[i];
    if (!arguments[i] && !otherwise) return Unsure("only PostgreSQL can work out the default");
    ASSIGN_OR_RETURN(slots_[i], arguments[i]
                                    ? StatusOr<Value>(std::move(arguments[i]).value_or(Value()))
                                    : Evaluate(*otherwise));
  }
  if (routine_.is_strict &&
      !std::ranges::all_of(std::span(slots_).first(arguments.size()), &Value::has_value))
    return Rows();
  SetFound(false);
  RETURN_IF_ERROR(RunSteps(routine_.steps).status());
  return std::move(results_);
}

StatusOr<Row> Frame::EvaluateAll(const std::vector<Expression>& expressions) {
  Row values;
  values.reserve(expressions.size());
  for (const Expression& expression : expressions) {
    ASSIGN_OR_RETURN(values.emplace_back(), Evaluate(expression));
  }
  return values;
}

StatusOr<bool> Frame::Holds(const Expression& condition) {
  ASSIGN_OR_RETURN(const Value value, Evaluate(condition));
  return value == "true";
}

StatusOr<bool> Frame::AllHold(const std::vector<Expression>& conditions) {
  for (const Expression& condition : conditions) {
    ASSIGN_OR_RETURN(const bool holds, Holds(condition));
    if (!holds) return false;
  }
  return true;
}

StatusOr<Rows> Frame::Call(const CallSite& site) {
  Arguments arguments;
  for (const std::optional<Expression>& argument : site.arguments) {
    arguments.emplace_back();
    if (!argument) continue;
    ASSIGN_OR_RETURN(arguments.back().emplace(), Evaluate(*argument));
  }
  StatusOr<Rows> rows = Frame(bench_, *site.routine, this, &site).Run(std::move(arguments));
  if (!site.is_certain && bench_.fault && bench_.fault->code != Code::kHandOver)
    bench_.fault.reset();
  return rows;
}

StatusOr<Value> Frame::EvaluateOutside(const Expression& node) {
  using Gives = Subquery::Gives;
  const Outside& outside = routine_.outsides[node.column];
  if (const auto* site = std::get_if<CallSite>(&outside)) {
    ASSIGN_OR_RETURN(Rows rows, Call(*site));
    if (site->first_slot) {
      if (rows.empty()) return Unsure("the function gives NULL in place of a row");
      std::ranges::copy(rows[0], slots_.begin() + static_cast<ptrdiff_t>(*site->first_slot));
    }
    return rows.empty() ? Value() : std::move(rows[0][site->field]);
  }
  const auto* subquery = std::get_if<Subquery>(&outside);
  if (subquery == nullptr) return DoubleValue(bench_.random.Next());
  if (subquery->gives == Gives::kExists) {
    ASSIGN_OR_RETURN(const Rows rows, Select(subquery->query, 1));
    return Truth(!rows.empty());
  }
  ASSIGN_OR_RETURN(Rows rows, Select(subquery->query));
  Row column;
  for (Row& row : rows) column.push_back(std::move(row[0]));
  if (subquery->gives == Gives::kArray) return ArrayOf(node.type, column);
  if (column.size() > 1) return Unsure("the subquery has several rows");
  return column.empty() ? Value() : std::move(column[0]);
}

}  // namespace cellsync::routine
