// The SQL that reads and writes users' rows. Values travel as parameters only.
#pragma once

#include <span>
#include <string>

#include "connectors/postgres/sql.h"
#include "core/flush/schedule.h"

namespace cellsync {

// In UTC, gives `value`, an expression of the type, in the text that cellsync keeps it in.
std::string TextOf(const Type& type, const std::string& value);
// The value of the column's type for an expression of such a text, as SqlText spells it.
std::string FromText(const Column& column, const std::string& text);
// `left = right`, by the column's own operator.
std::string Comparing(const Column& column, std::string_view left, std::string_view sign,
                      std::string_view right);

// In UTC, these give the columns of the table `t` in the text that cellsync keeps them in. The
// second gives NULL for those outside the key.
std::string AllAsText(const Table& table);
std::string KeyAsText(const Table& table);
std::string SelectRows(const Table& table);
// The first rows of a table: `most`, or fewer if they are large.
struct Sample {
  std::vector<Row> rows;
  bool is_all = false;
};
StatusOr<Sample> SampleRows(Sql& sql, const Table& table, int64_t most);

// From the statistics, or else from its size.
StatusOr<int64_t> EstimateRows(Sql& sql, const std::string& sql_name);
// No row if none has the key.
StatusOr<PackedRow> ReadRow(Sql& sql, const Table& table, std::string_view key);

bool SameValue(const Type& type, ValueView left, ValueView right);

// Runs the statement on `rows`, which are some of its own. It is a refusal too if a row no longer
// has the values that the write starts from, or if a trigger would store other values than Redis
// has.
Status RunStatement(Sql& sql, const Table& table, const Statement& statement,
                    std::span<const RowWrite* const> rows);
// Runs it on no rows. If that fails too, its failure was no row's fault.
Status RunOnNoRows(Sql& sql, const Table& table, const Statement& statement);

}  // namespace cellsync
