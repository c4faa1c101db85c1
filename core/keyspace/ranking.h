// The members of an index over several columns. All have the score 0, so Redis orders them by their
// bytes: a field for each column, then a NUL and the row key. A field is hex digits and a dot.
#pragma once

#include "core/model/model.h"

namespace cellsync {

// Follows every member that starts with the text before it.
constexpr char kPastMembers = '~';

// Fields are in the order of `key`, and none is the start of another.
std::string RankField(const Type& type, const SortKey& key, ValueView value);
std::string RankMember(const Table& table, const Grouping& index, RowView row,
                       std::string_view row_key);
std::string_view FirstFields(std::string_view member, size_t count);

// Whether a row key, a group and a member together give this column's value, spelling and all.
bool RankingHas(const Table& table, const Grouping& index, size_t column);
// A row that is right in those columns.
Row RowOfMember(const Table& table, const Grouping& index, std::string_view group,
                std::string_view member);

}  // namespace cellsync
