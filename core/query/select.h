// A SELECT, bound to the model.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/model/model.h"
#include "core/sql/syntax.h"

namespace cellsync {

// Columns are numbered through the tables' rows laid end to end.
struct Select {
  struct From {
    const Table* table = nullptr;
    std::string alias;
    size_t first_column = 0;
  };

  struct Output {
    enum class What : uint8_t { kColumn, kCount, kSum };
    What what = What::kColumn;
    size_t column = 0;
    Column shown{};  // Its name and type in the result.
  };

  std::vector<From> from;
  std::vector<Expression> conditions;  // Joined by AND, those of ON included.
  std::vector<Output> outputs;
  std::vector<SortKey> order;
  std::optional<int64_t> limit;
  int64_t offset = 0;

  bool Aggregates() const { return !outputs.empty() && outputs[0].what != Output::What::kColumn; }
  const From& Holder(size_t column) const {
    return column < from.back().first_column ? from.front() : from.back();
  }
  const Column& ColumnAt(size_t column) const {
    return Holder(column).table->columns[column - Holder(column).first_column];
  }
  std::vector<Column> ShownColumns() const;
  // Those that the result is made of and ordered by, and perhaps those that the conditions test.
  std::vector<bool> NeededColumns(bool with_conditions) const;
  // By `order`, and then by the primary keys in the direction of its last key.
  bool Precedes(const Row& left, const Row& right) const;
};

struct QueryInput {
  std::vector<Value> arguments{};  // For $1 and so on. Each is read as a quoted literal would be.
  // An error for a table that may not be read. It is asked before anything of the table shows.
  std::function<Status(std::string_view table)> check_access{};
};

StatusOr<Select> BindSelect(const Model& model, const SqlSyntax& syntax, const QueryInput& input);

}  // namespace cellsync
