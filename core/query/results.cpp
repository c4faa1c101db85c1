#include "core/query/results.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace cellsync {
namespace {

constexpr int64_t kAll = std::numeric_limits<int64_t>::max();

StatusOr<bool> Meets(const std::vector<Expression>& conditions, const Row& row) {
  for (const Expression& condition : conditions) {
    ASSIGN_OR_RETURN(const bool met, condition.IsTrueOf(row));
    if (!met) return false;
  }
  return true;
}

}  // namespace

Results::Results(const Select& select, Sink sink)
    : select_(select),
      streams_(!select.Aggregates() && select.order.empty()),
      sink_(std::move(sink)),
      end_(select.offset + std::min(select.limit.value_or(kAll), kAll - select.offset)) {
  for (const Select::Output& output : select.outputs)
    totals_.push_back(output.what == Select::Output::What::kCount ? Value("0") : std::nullopt);
}

int64_t Results::Wanted() const { return streams_ ? std::max<int64_t>(end_ - passed_, 0) : kAll; }

Status Results::Filter(std::vector<Row>& rows) const {
  for (Row& row : std::exchange(rows, {})) {
    ASSIGN_OR_RETURN(const bool met, Meets(select_.conditions, row));
    if (met) rows.push_back(std::move(row));
  }
  return OkStatus();
}

void Results::Add(std::vector<Row> rows) {
  if (select_.Aggregates()) {
    for (const Row& row : rows) Total(row);
  } else if (streams_) {
    EmitSorted(std::move(rows));
  } else {
    Hold(std::move(rows));
  }
}

void Results::Total(const Row& row) {
  for (size_t i = 0; i < totals_.size(); ++i) {
    const Select::Output& output = select_.outputs[i];
    const Value amount = output.what == Select::Output::What::kCount ? "1" : row[output.column];
    if (amount)
      totals_[i] = Calculate(output.shown.type, Arithmetic::kAdd, totals_[i].value_or("0"), *amount)
                       .value_or("NaN");
  }
}

// Under a LIMIT, only the rows that can still make it are kept.
void Results::Hold(std::vector<Row> rows) {
  std::ranges::move(rows, std::back_inserter(held_));
  if (std::ssize(held_) / 2 <= end_) return;
  std::ranges::nth_element(held_, held_.begin() + end_,
                           std::bind_front(&Select::Precedes, &select_));
  held_.resize(static_cast<size_t>(end_));
}

void Results::EmitSorted(std::vector<Row> rows) {
  std::ranges::sort(rows, std::bind_front(&Select::Precedes, &select_));
  for (const Row& row : rows) {
    Row outputs;
    for (const Select::Output& output : select_.outputs) outputs.push_back(row[output.column]);
    Emit(outputs);
  }
}

void Results::Emit(const Row& outputs) {
  if (passed_ >= select_.offset && passed_ < end_) sink_(outputs);
  ++passed_;
}

void Results::Finish() {
  if (select_.Aggregates()) Emit(totals_);
  EmitSorted(std::exchange(held_, {}));
}

}  // namespace cellsync
