// The texts that identify a row, a unique value or a group.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/model.h"

namespace cellsync {

// `%` and `:` become %25 and %3A, and empty text `%`, so that parts can be joined with `:`.
std::string Escape(std::string_view text);
std::string Unescape(std::string_view escaped);

// Escaped parts as a whole hash field or set member, where a single value is not escaped.
std::string AsField(std::string_view joined);
std::string FromField(std::string_view field, size_t parts);

// Nullopt if one of them is NULL.
std::optional<std::string> JoinColumns(const Table& table, const Columns& columns, RowView row);

std::string RowKey(const Table& table, RowView row);
// A row with only its key columns. Nullopt if `row_key` has the wrong number of parts.
std::optional<Row> KeyColumns(const Table& table, std::string_view row_key);
// The first part of a row key.
std::string_view OwnerKey(std::string_view row_key);
// The key of the row that heads this one's family.
inline std::string_view FamilyKey(const Table& table, std::string_view row_key) {
  return table.owner ? OwnerKey(row_key) : row_key;
}

// Nullopt if the constraint does not hold the row. `tests_predicate` is false for a lookup.
std::optional<std::string> UniqueValue(const Table& table, const Unique& unique, RowView row,
                                       bool tests_predicate = true);

// What a child refers to, spelt as the parent's row key or unique value. Nullopt for NULL.
std::optional<std::string> Reference(const Model& model, const ForeignKey& key, RowView child);
std::optional<std::string> Referent(const Model& model, const ForeignKey& key, RowView parent);

// The groups that a row is in, sorted: none for NULL, several for an array, "" without `by`.
std::vector<std::string> Groups(const Table& table, const Columns& by, RowView row);
// The same, but none for no row, or for one that the index leaves out.
std::vector<std::string> IndexGroups(const Table& table, const Grouping& index, RowView row);

// Appends a row's key as an outcome shows it. No row gives null.
void AppendKeyJson(std::string& json, const Table& table, RowView row);

}  // namespace cellsync
