// How each layout holds a row, and how a sorted index holds its place.
#pragma once

#include <optional>
#include <string>

#include "core/base/errors.h"
#include "core/keyspace/keys.h"
#include "core/resp/commands.h"

namespace cellsync {

// As to_jsonb prints a row of these columns.
std::string RowJson(const Table& table, RowView row, Columns columns);
std::string RowJson(const Table& table, RowView row);
// The same for ReadRowJson, which can then tell JSON's null from NULL.
std::string StoredRowJson(const Table& table, RowView row);
// Sets the columns that the object has.
Status ReadRowJson(const Table& table, std::string_view json, Row& row);

// What subscribers are told of a change. `named` has the row's key, and `row` is no row after a
// delete.
std::string Notice(const Table& table, RowView named, uint64_t seq, RowView row);
// The same for all notices of one row.
std::string NoticeSubject(std::string_view notice);

// Whether a map holds its one other column as it is, rather than a JSON object.
bool HoldsBareValue(const Table& table);
std::string MapValue(const Table& table, RowView row);

// One command, whose reply DecodeRow reads. It gives no row if there is none.
void AskForRow(const Keys& keys, const Table& table, std::string_view row_key, Commands& commands);
StatusOr<PackedRow> DecodeRow(const Table& table, std::string_view row_key, const Reply& reply);

// Whether Redis's format 1 may have spelt some of its values otherwise: it could not tell JSON's
// null from NULL, and took an infinite interval for zero.
bool DiffersInFormat1(const Table& table);

// Text is ordered by the member, and everything else by the score.
bool IsOrderedByMember(const Type& type);
std::string MemberPrefix(const Type& type, std::string_view value);
// Never out of order, but values that differ can have the same score.
double Score(const Type& type, std::string_view value);

}  // namespace cellsync
