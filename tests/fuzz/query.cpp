// Any text is planned or refused, and a plan's conditions can be tested on a row.
#include "core/query/query_plan.h"
#include "core/query/results.h"
#include "tests/fuzz/every_type.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace cellsync;
  const auto syntax = SqlSyntax::ParseSelect({data, size});
  const auto plan = syntax.ok() ? PlanQuery(ModelOfEveryType(), *syntax) : syntax.status();
  Require(plan.ok() || IsInvalid(plan.status()));
  if (!plan.ok()) return 0;
  const Select::From& last = plan->select.from.back();
  Row row(last.first_column + last.table->columns.size());
  for (size_t column = 0; column < row.size(); ++column) {
    const Type& type = plan->select.ColumnAt(column).type;
    if (type.array || type.IsNumber() || type.IsText()) row[column] = type.array ? "[]" : "1";
  }
  Results results(plan->select, [](const Row&) {});
  std::vector rows = {row, row};
  results.Filter(rows).IgnoreError();
  results.Add(rows);
  results.Finish();
  return 0;
}
