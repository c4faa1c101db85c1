// A SELECT, bound to the model.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/model/model.h"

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

  struct SortKey {
    size_t column = 0;
    bool descending = false;
    bool nulls_first = false;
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
  // By `order`, and then by the primary keys in the direction of its last key.
  bool Precedes(const Row& left, const Row& right) const;
};

StatusOr<Select> ParseSelect(const Model& model, const std::string& sql);

}  // namespace cellsync
