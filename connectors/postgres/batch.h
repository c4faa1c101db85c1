#pragma once

#include <array>
#include <string>
#include <utility>

#include "connectors/postgres/sql.h"
#include "core/values/array.h"

namespace cellsync {

// Rows of text, sent as one array a column.
template <size_t N>
class Batch {
 public:
  Batch(Sql& sql, std::string statement) : sql_(sql), statement_(std::move(statement)) {}

  Status Add(const std::array<ValueView, N>& row) {
    for (size_t i = 0; i < N; ++i) {
      const ValueView value = row.at(i);
      columns_.at(i).AddNullable(value);
      bytes_ += 1 + (value ? value->size() : 0);
    }
    return bytes_ < kChunkBytes ? OkStatus() : Send();
  }

  Status Send() {
    if (std::exchange(bytes_, 0) == 0) return OkStatus();
    Sql::Parameters parameters;
    for (ArrayLiteralBuilder& column : columns_)
      parameters.push_back(std::exchange(column, {}).Finish());
    return sql_.Do(statement_, parameters);
  }

 private:
  static constexpr size_t kChunkBytes = size_t{16} << 20U;

  Sql& sql_;
  const std::string statement_;
  std::array<ArrayLiteralBuilder, N> columns_;
  size_t bytes_ = 0;
};

}  // namespace cellsync
