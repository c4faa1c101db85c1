#include "core/redis/row_format.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/model/row_keys.h"
#include "core/values/datetime.h"
#include "core/values/interval.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

Status Damaged(const Table& table, std::string_view row_key) {
  return absl::DataLossError(
      fmt::format("Redis holds something else in place of row {} of {}; run `cellsync replay`",
                  Quoted(row_key), table.name));
}

}  // namespace

std::string RowJson(const Table& table, const Row& row, Columns columns) {
  std::ranges::sort(columns, JsonbKeyLess,
                    [&](size_t column) -> std::string_view { return table.columns[column].name; });
  std::string json = "{";
  for (const size_t column : columns) {
    if (json.size() > 1) json += ", ";
    AppendJsonString(json, table.columns[column].name);
    json += ": ";
    AppendJson(json, table.columns[column].type, row[column]);
  }
  return json + "}";
}

std::string RowJson(const Table& table, const Row& row) {
  Columns columns(row.size());
  std::iota(columns.begin(), columns.end(), 0);
  return RowJson(table, row, std::move(columns));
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

std::string MapValue(const Table& table, const Row& row) {
  if (!HoldsBareValue(table)) return RowJson(table, row, table.others);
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

StatusOr<RowPtr> DecodeRow(const Table& table, std::string_view row_key, Reply reply) {
  if (reply.IsError()) return Damaged(table, row_key);
  if (reply.shape != Reply::Shape::kText && reply.elements.empty() && reply.integer == 0)
    return RowPtr();
  std::optional<Row> row =
      table.IsCollection() ? KeyColumns(table, row_key) : Row(table.columns.size());
  if (!row) return Damaged(table, row_key);
  if (table.layout == Layout::kHash) {
    for (size_t i = 0; i + 1 < reply.elements.size(); i += 2) {
      if (const auto column = table.FindColumn(reply.elements[i].text))
        (*row)[*column] = std::move(reply.elements[i + 1].text);
    }
  } else if (table.layout == Layout::kMap && HoldsBareValue(table)) {
    (*row)[table.others[0]] = std::move(reply.text);
  } else if (table.layout != Layout::kSet && !ReadRowJson(table, reply.text, *row).ok()) {
    return Damaged(table, row_key);
  }
  if (RowKey(table, *row) != row_key) return Damaged(table, row_key);
  return std::make_shared<const Row>(*std::move(row));
}

bool IsOrderedByMember(const Type& type) {
  return type.IsText() || type.kind == Kind::kUuid || type.kind == Kind::kBytea;
}

std::string MemberPrefix(const Type& type, const std::string& value) {
  return KeyText(type.Unlimited(), value) + '\0';
}

double Score(const Type& type, const std::string& value) {
  if (type.IsInteger()) return static_cast<double>(ToNumber(value).value_or(0));
  if (type.IsNumber()) return value == "NaN" ? HUGE_VAL : ToDouble({.kind = Kind::kDouble}, value);
  if (type.kind == Kind::kBoolean) return value == "true" ? 1 : 0;
  if (type.kind == Kind::kEnum)
    return static_cast<double>(std::ranges::find(*type.labels, value) - type.labels->begin());
  if (type.kind == Kind::kInterval)
    return static_cast<double>(Interval::Parse(value).value_or(Interval()).Length());
  const Micros micros = ParseMicros(type, value).value_or(0);
  if (IsInfinite(micros)) return micros > 0 ? HUGE_VAL : -HUGE_VAL;
  return static_cast<double>(micros);
}

}  // namespace cellsync
