#include "connectors/postgres/answers.h"

#include "core/model/row_keys.h"
#include "core/plan/event_runner.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

// The block prints times in the zone of an ordinary session.
Value InUtc(const Type& type, const Json& json) {
  Value value = FromStoredJson(type, json);
  if (!value || type.kind != Kind::kTimestamptz) return value;
  return ParseText(type, SqlText(type, *value)).value_or(*value);
}

std::string Returned(const Column& column, const Json& text) {
  if (text.IsNull()) return "null";
  JsonParser parser;
  const auto json = column.type.kind == Kind::kTimestamptz ? parser.Parse(text.text) : nullptr;
  if (!json.ok() || *json == nullptr) return std::string(text.text);
  std::string in_utc;
  AppendJson(in_utc, column.type, InUtc(column.type, **json));
  return in_utc;
}

Effects EffectsOf(const Op& op, const Json& key) {
  if (key.IsNull()) return {.keys = "null", .results = "null"};
  Json::Iterator part = key.begin();
  if (op.verb == Op::Verb::kCall) return {.keys = "null", .results = std::string((*part).text)};
  const Table& table = *op.table;
  Row row(table.columns.size());
  for (const size_t column : table.key) {
    row[column] = InUtc(table.columns[column].type, *part);
    ++part;
  }
  JsonMembers members;
  for (const size_t column : op.returning) {
    members.emplace_back(table.columns[column].name, Returned(table.columns[column], *part));
    ++part;
  }
  Effects effects{.results = members.empty() ? "null" : JsonbObject(std::move(members))};
  AppendKeyJson(effects.keys, table, row);
  return effects;
}

Effects EffectsOf(const Event& event, const Json& keys) {
  Effects all;
  auto op = event.ops.begin();
  for (const Json& key : keys) {
    const std::string_view comma = op == event.ops.begin() ? "" : ", ";
    const Effects one = EffectsOf(*op++, key);
    all.keys.append(comma).append(one.keys);
    all.results.append(comma).append(one.results);
  }
  if (std::ranges::none_of(event.ops, &Op::HasResult)) all.results.clear();
  return all;
}

Rejection Unmet(Code code, const Op& op) {
  if (code == Code::kTooLarge) return TooLargeResults();
  if (code == Code::kNotFound) return NoSuchRow(op);
  if (code == Code::kCondition)
    return Reject(code, "the row of {} does not meet the condition", op.table->name);
  return Reject(code, "the primary key of {} cannot be changed", op.table->name);
}

Rejection RejectionOf(const Event& event, const Json& error, absl::Duration limit) {
  const auto text = [&](std::string_view name) {
    const Json* member = error.Find(name);
    return member->IsNull() ? std::string() : std::string(member->text);
  };
  const std::optional<size_t> op = ToNumber<size_t>(text("op"));
  const std::string state = text("sqlstate");
  Code code = CodeOfSqlstate(state);
  // An extension's type can refuse a value with any SQLSTATE.
  if (text("is_reading") == "true") code = Code::kBadValue;
  // Out of stack, memory or temporary files.
  if (state == "54001" || state.starts_with("53")) code = Code::kTooLarge;
  if (text("is_raised") == "true") code = Code::kRaised;
  Rejection rejection = Reject(code, "{}", text("message")).In(state).Of(text("constraint"));
  if (text("unmet") == "time") {
    rejection = Reject(Code::kTooLarge, "PostgreSQL took more than {} over the event",
                       absl::FormatDuration(limit))
                    .In(state);
  } else if (!text("unmet").empty()) {
    rejection = Unmet(CodeNamed(text("unmet")), event.ops[op.value_or(0)]);
  }
  if (rejection.code != Code::kTooLarge) rejection.op = op;
  return rejection;
}

}  // namespace

Answer ReadAnswer(const Event& event, const Json& answer, absl::Duration limit) {
  if (answer.IsArray()) return {.effects = EffectsOf(event, answer)};
  return {.fault = RejectionOf(event, answer, limit)};
}

}  // namespace cellsync
