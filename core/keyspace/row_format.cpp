#include "core/keyspace/row_format.h"

#include <algorithm>
#include <numeric>

#include "core/model/row_keys.h"
#include "core/values/kinds.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

Status Damaged(const Table& table, std::string_view row_key) {
  return absl::DataLossError(
      fmt::format("Redis holds something else in place of row {} of {}; run `cellsync replay`",
                  Quoted(row_key), table.name));
}

PackedRow FromHash(const Table& table, const std::vector<Reply>& fields) {
  ValueViews values(table.columns.size());
  for (size_t i = 0; i + 1 < fields.size(); i += 2) {
    // Fields mostly come in the order in which they were written.
    const bool in_order = i / 2 < values.size() && table.columns[i / 2].name == fields[i].text;
    if (const auto column = in_order ? i / 2 : table.FindColumn(fields[i].text))
      values[*column] = fields[i + 1].text;
  }
  return PackedRow(values);
}

// No row if it cannot be read.
PackedRow FromText(const Table& table, std::string_view row_key, std::string_view text) {
  std::optional<Row> row =
      table.IsCollection() ? KeyColumns(table, row_key) : Row(table.columns.size());
  if (!row) return {};
  if (table.layout == Layout::kMap && HoldsBareValue(table)) {
    (*row)[table.others[0]] = text;
  } else if (table.layout != Layout::kSet && !ReadRowJson(table, text, *row).ok()) {
    return {};
  }
  return PackedRow(*row);
}

enum class Purpose : uint8_t { kShowing, kStoring };

std::string ObjectOf(const Table& table, RowView row, Columns columns, Purpose purpose) {
  std::ranges::sort(columns, JsonbKeyLess,
                    [&](size_t column) -> std::string_view { return table.columns[column].name; });
  std::string json = "{";
  for (const size_t column : columns) {
    if (json.size() > 1) json += ", ";
    AppendJsonString(json, table.columns[column].name);
    json += ": ";
    const Type& type = table.columns[column].type;
    const bool has_two_nulls = type.array || !table.columns[column].not_null;
    const bool tells_nulls = purpose == Purpose::kStoring && has_two_nulls;
    (tells_nulls ? AppendStoredJson : AppendJson)(json, type, row[column]);
  }
  return json + "}";
}

Columns AllColumns(const Table& table) {
  Columns columns(table.columns.size());
  std::iota(columns.begin(), columns.end(), 0);
  return columns;
}

}  // namespace

std::string RowJson(const Table& table, RowView row, Columns columns) {
  return ObjectOf(table, row, std::move(columns), Purpose::kShowing);
}

std::string RowJson(const Table& table, RowView row) {
  return RowJson(table, row, AllColumns(table));
}

std::string StoredRowJson(const Table& table, RowView row) {
  return ObjectOf(table, row, AllColumns(table), Purpose::kStoring);
}

std::string Notice(const Table& table, RowView named, uint64_t seq, RowView row) {
  std::string key;
  AppendKeyJson(key, table, named);
  return fmt::format(R"({{"table": {}, "key": {}, "seq": {}, "row": {}}})", JsonString(table.name),
                     key, seq, row ? RowJson(table, row) : "null");
}

std::string NoticeSubject(std::string_view notice) {
  thread_local JsonParser parser;
  const auto json = parser.Parse(notice);
  const Json* table = json.ok() ? (*json)->Find("table") : nullptr;
  const Json* key = table != nullptr ? (*json)->Find("key") : nullptr;
  if (key == nullptr) return "";
  return fmt::format("{}:{}", table->text, PrintJson(*key, JsonStyle::kJsonbKey).value_or(""));
}

Status ReadRowJson(const Table& table, std::string_view json, Row& row) {
  thread_local JsonParser parser;
  ASSIGN_OR_RETURN(const Json* object, parser.Parse(json));
  if (!object->IsObject()) return Invalid("a row is a JSON object");
  for (const Json& member : *object) {
    const auto index = table.FindColumn(member.key);
    if (!index) continue;
    const Column& column = table.columns[*index];
    // Where SQL's NULL is ruled out, it is JSON's own null.
    row[*index] = member.IsNull() && column.not_null && column.type.IsJson()
                      ? "null"
                      : FromStoredJson(column.type, member);
  }
  return OkStatus();
}

bool HoldsBareValue(const Table& table) {
  return table.others.size() == 1 && table.columns[table.others[0]].not_null;
}

std::string MapValue(const Table& table, RowView row) {
  if (!HoldsBareValue(table)) return ObjectOf(table, row, table.others, Purpose::kStoring);
  return FieldText(table.columns[table.others[0]].type, row[table.others[0]].value_or(""));
}

void AskForRow(const Keys& keys, const Table& table, std::string_view row_key, Commands& commands) {
  const std::string key = keys.Row(table, row_key);
  if (table.IsCollection()) {
    commands.Add(
        {table.layout == Layout::kMap ? "HGET" : "SISMEMBER", key, Keys::Field(table, row_key)});
  } else {
    commands.Add({table.layout == Layout::kHash ? "HGETALL" : "GET", key});
  }
}

StatusOr<PackedRow> DecodeRow(const Table& table, std::string_view row_key, const Reply& reply) {
  if (reply.IsError()) return Damaged(table, row_key);
  if (reply.shape != Reply::Shape::kText && reply.elements.empty() && reply.integer == 0)
    return PackedRow();
  PackedRow row = table.layout == Layout::kHash ? FromHash(table, reply.elements)
                                                : FromText(table, row_key, reply.text);
  if (!row || RowKey(table, row) != row_key) return Damaged(table, row_key);
  return row;
}

bool DiffersInFormat1(const Table& table) {
  return std::ranges::any_of(table.columns, [&](const Column& column) {
    if (!column.type.Element().IsJson()) return column.type.kind == Kind::kInterval;
    return column.type.array || (table.layout != Layout::kHash && !column.not_null);
  });
}

bool IsOrderedByMember(const Type& type) { return RulesOf(type.kind).score == nullptr; }

std::string MemberPrefix(const Type& type, std::string_view value) {
  return KeyText(type.Unlimited(), value) + '\0';
}

double Score(const Type& type, std::string_view value) {
  return RulesOf(type.kind).score(type, value);
}

}  // namespace cellsync
