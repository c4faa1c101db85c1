// The end of a query: filters, sorts, adds up, skips and limits the rows that were read.
#pragma once

#include <functional>
#include <vector>

#include "core/query/select.h"

namespace cellsync {

class Results {
 public:
  using Sink = std::function<void(const Row&)>;

  Results(const Select& select, Sink sink);

  // Removes the rows that fail a condition.
  Status Filter(std::vector<Row>& rows) const;
  void Add(std::vector<Row> rows);
  // In place of rows, for a query of count and sum.
  void SetTotals(Row totals) { totals_ = std::move(totals); }
  void Finish();

  // OFFSET plus LIMIT.
  int64_t End() const { return end_; }
  // How many more rows, in any order, would end it. 0: it is complete.
  int64_t Wanted() const;

 private:
  void Total(const Row& row);
  void Hold(std::vector<Row> rows);
  void Emit(const Row& outputs);
  void EmitSorted(std::vector<Row> rows);

  const Select& select_;
  const bool streams_;
  const Sink sink_;
  const int64_t end_;
  int64_t passed_ = 0;
  std::vector<Row> held_;
  Row totals_;
};

}  // namespace cellsync
