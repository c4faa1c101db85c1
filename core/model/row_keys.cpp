#include "core/model/row_keys.h"

#include <absl/strings/str_replace.h>

#include <algorithm>

#include "core/values/array.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

void AppendPart(std::string& joined, std::string_view text) {
  if (!joined.empty()) joined += ':';
  if (text.empty()) joined += '%';
  if (std::ranges::none_of(text, [](char byte) { return byte == '%' || byte == ':'; })) {
    joined += text;
    return;
  }
  for (const char byte : text) {
    if (byte == '%' || byte == ':') {
      joined += byte == '%' ? "%25" : "%3A";
    } else {
      joined += byte;
    }
  }
}

void AppendKeyText(std::string& joined, const Type& type, std::string_view value) {
  KeyTextIsValue(type) ? AppendPart(joined, value) : AppendPart(joined, KeyText(type, value));
}

// No text holds a NUL, so this stands for NULL, or for a value that the parent's type cannot hold.
constexpr std::string_view kNoText("\0", 1);

std::string InParentsType(const Type& from, const Type& to, std::string_view value) {
  if (from.kind == to.kind && from.precision == to.precision && from.scale == to.scale)
    return KeyText(to, value);
  // An assignment may round or trim, and then it is not the same value.
  const auto exact = Cast(from, to.Unlimited(), value);
  const auto stored = Cast(from, to, value);
  if (!exact.ok() || !stored.ok() || Compare(to, *exact, *stored) != 0) return std::string(kNoText);
  return KeyText(to, *stored);
}

}  // namespace

std::string Escape(std::string_view text) {
  std::string escaped;
  AppendPart(escaped, text);
  return escaped;
}

std::string Unescape(std::string_view escaped) {
  if (escaped.find('%') == std::string_view::npos) return std::string(escaped);
  if (escaped == "%") return "";
  return absl::StrReplaceAll(AbslView(escaped), {{"%25", "%"}, {"%3A", ":"}});
}

std::string AsField(std::string_view joined) {
  return joined.find(':') == std::string_view::npos ? Unescape(joined) : std::string(joined);
}

std::string FromField(std::string_view field, size_t parts) {
  return parts == 1 ? Escape(field) : std::string(field);
}

std::optional<std::string> JoinColumns(const Table& table, const Columns& columns, RowView row) {
  std::string joined;
  for (const size_t column : columns) {
    const ValueView value = row[column];
    if (!value) return std::nullopt;
    AppendKeyText(joined, table.columns[column].type, *value);
  }
  return joined;
}

std::string RowKey(const Table& table, RowView row) {
  return JoinColumns(table, table.key, row).value_or("");
}

std::optional<Row> KeyColumns(const Table& table, std::string_view row_key) {
  const auto parts = Split(row_key, ':');
  if (parts.size() != table.key.size()) return std::nullopt;
  Row row(table.columns.size());
  for (size_t i = 0; i < parts.size(); ++i) row[table.key[i]] = Unescape(parts[i]);
  return row;
}

std::string_view OwnerKey(std::string_view row_key) { return row_key.substr(0, row_key.find(':')); }

std::optional<std::string> UniqueValue(const Table& table, const Unique& unique, RowView row,
                                       bool tests_predicate) {
  if (tests_predicate && unique.predicate && !unique.predicate->IsTrueOf(row).value_or(false))
    return std::nullopt;
  std::string joined;
  for (const Unique::Part& part : unique.parts) {
    const Column& column = table.columns[part.column];
    const ValueView value = row[part.column];
    if (!value && !unique.nulls_equal) return std::nullopt;
    if (!value) {
      AppendPart(joined, kNoText);
    } else if (part.lower) {
      AppendPart(joined,
                 Lower(column.collation.case_rules, KeyText(column.type.Unlimited(), *value)));
    } else {
      AppendKeyText(joined, column.type, *value);
    }
  }
  return joined;
}

std::optional<std::string> Reference(const Model& model, const ForeignKey& key, RowView child) {
  std::string joined;
  for (size_t i = 0; i < key.columns.size(); ++i) {
    const ValueView value = child[key.columns[i]];
    if (!value) return std::nullopt;
    AppendPart(joined,
               InParentsType(model.tables[key.table].columns[key.columns[i]].type,
                             model.tables[key.parent].columns[key.parent_columns[i]].type, *value));
  }
  return joined;
}

std::optional<std::string> Referent(const Model& model, const ForeignKey& key, RowView parent) {
  return JoinColumns(model.tables[key.parent], key.parent_columns, parent);
}

std::vector<std::string> Groups(const Table& table, const Columns& by, RowView row) {
  std::vector<std::string> groups(1);
  for (const size_t column : by) {
    const Type& type = table.columns[column].type;
    const ValueView value = row[column];
    if (!value) return {};
    if (!type.array) {
      for (std::string& group : groups) AppendKeyText(group, type, *value);
      continue;
    }
    // The model allows one array among the columns, so there is just one group so far.
    const std::string start = std::move(groups.front());
    groups.clear();
    for (const Value& element : Elements(type, *value)) {
      if (element) AppendPart(groups.emplace_back(start), KeyText(type.Element(), *element));
    }
  }
  std::ranges::sort(groups);
  groups.erase(std::unique(groups.begin(), groups.end()), groups.end());
  return groups;
}

std::vector<std::string> IndexGroups(const Table& table, const Grouping& index, RowView row) {
  if (!row || (index.predicate && !index.predicate->IsTrueOf(row).value_or(false))) return {};
  return Groups(table, index.by, row);
}

void AppendKeyJson(std::string& json, const Table& table, RowView row) {
  if (!row || table.key.empty()) {
    json += "null";
    return;
  }
  const bool composite = table.key.size() > 1;
  for (const size_t column : table.key) {
    if (composite)
      json += (column == table.key[0] ? "{" : ", ") + JsonString(table.columns[column].name) + ": ";
    AppendJson(json, table.columns[column].type, row[column]);
  }
  if (composite) json += '}';
}

}  // namespace cellsync
