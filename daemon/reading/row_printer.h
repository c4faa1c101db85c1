#pragma once

#include <string>
#include <vector>

#include "core/model/model.h"
#include "daemon/terminal/output.h"

namespace cellsync {

// Rows of these columns, as to_jsonb gives them.
class JsonRows {
 public:
  explicit JsonRows(std::vector<Column> columns);

  std::string Text(const Row& row) const;

 private:
  Table shape_;
  Columns shown_;
};

// Prints rows as an aligned table, or a row a line as to_jsonb gives it.
class RowPrinter {
 public:
  RowPrinter(const std::vector<Column>& columns, bool json);

  void Add(const Row& row);
  void Finish();

 private:
  const bool json_;
  const JsonRows json_rows_;
  TablePrinter table_;
};

}  // namespace cellsync
