#pragma once

#include <string>
#include <vector>

#include "core/model/model.h"
#include "daemon/terminal/output.h"

namespace cellsync {

// Prints rows as an aligned table, or a row a line as to_jsonb gives it.
class RowPrinter {
 public:
  RowPrinter(std::vector<Column> columns, bool json);

  void Add(const Row& row);
  void Finish();

 private:
  Table shape_;
  const bool json_;
  Columns in_json_;
  TablePrinter table_;
};

}  // namespace cellsync
