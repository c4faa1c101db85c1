// A function's SQL statements, compiled. Their expressions read the slots of the function's frame,
// which hold its variables and the columns of the rows at hand.
#pragma once

#include <memory>
#include <variant>

#include "core/model/model.h"

namespace cellsync::routine {

struct Query;
struct RowFunction;
struct Aggregator;
using Rows = std::vector<Row>;

// How to find a table's rows without a scan. It may find more than the query wants.
struct TableAccess {
  enum class By : uint8_t { kKey, kUnique, kForeignKey, kIndex };

  const Table* table = nullptr;
  By by = By::kKey;
  size_t part = 0;  // Which unique constraint, foreign key or index.
  Columns columns{};
  std::vector<Expression> values{};   // One of them can be an array of values.
  std::vector<TableAccess> others{};  // For the further sides of an OR.
};

struct RowCall {
  const RowFunction* function = nullptr;
  std::vector<Expression> arguments{};
};

struct RoutineCall {
  size_t site = 0;  // In Routine::outsides.
};

// One item of FROM. Each of its rows is put into the slots from `first_slot` on.
struct Source {
  std::variant<TableAccess, RowCall, RoutineCall, std::shared_ptr<Query>> rows;
  size_t first_slot = 0;
  size_t width = 0;
  bool is_target = false;  // Of an UPDATE or a DELETE.
  bool is_outer = false;
  std::vector<Expression> join_conditions{};  // Of an outer one.
  std::vector<Expression> filters{};
};

struct SortKey {
  Expression value;
  bool descending = false;
  bool nulls_first = false;
};

struct Aggregate {
  const Aggregator* aggregator = nullptr;
  std::vector<Expression> arguments{};
  std::optional<Expression> filter{};
  std::vector<SortKey> order{};
  bool is_distinct = false;
  size_t slot = 0;  // For its result.
};

struct Query {
  std::vector<Expression> filters{};  // Those that need no source.
  std::vector<Source> sources{};      // In the order of joining.
  bool is_grouped = false;
  std::vector<Expression> group_by{};  // Slots.
  std::vector<Aggregate> aggregates{};
  std::optional<Expression> having{};
  std::vector<Expression> outputs{};
  std::vector<SortKey> order{};
  std::optional<Expression> offset{};
  std::optional<Expression> limit{};
};

// New values for some columns. Those that are `defaulted` get their defaults.
struct Assignments {
  Columns columns{};
  std::vector<Expression> values{};
  Columns defaulted{};
};

struct Conflict {
  std::vector<std::optional<size_t>> arbiters{};  // Unique constraints. Unset: the key.
  std::optional<Assignments> update{};
  std::optional<Expression> condition{};
  size_t excluded_slot = 0;
};

struct Insert {
  // The SELECT, or a row of VALUES.
  struct Feed {
    Query query;
    Columns columns;
  };
  std::vector<Feed> feeds{};
  std::optional<Conflict> conflict{};
};

// An UPDATE, or without assignments a DELETE.
struct Alteration {
  Query matches{};
  std::optional<Assignments> assignments{};
};

struct Write {
  const Table* table = nullptr;
  size_t first_slot = 0;
  std::variant<Insert, Alteration> action{};
  std::vector<Expression> returning{};
  bool reads_between_rows = false;  // ON CONFLICT or RETURNING has a subquery or a call.
};

using Statement = std::variant<Query, Write>;

}  // namespace cellsync::routine
