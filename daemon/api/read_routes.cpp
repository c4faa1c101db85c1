#include "daemon/api/read_routes.h"

#include "core/keyspace/row_format.h"
#include "core/values/array.h"
#include "daemon/api/answers.h"
#include "daemon/reading/query_runner.h"
#include "daemon/reading/row_lookup.h"
#include "daemon/reading/row_printer.h"

namespace cellsync {
namespace {

constexpr size_t kFirstKeySegment = 3;
// A syntax tree is some fifty times as large as its SQL.
constexpr size_t kMostParsedBytes = size_t{256} << 10U;
// Each that shares an answer gets a copy, which no limit on reading would see.
constexpr size_t kMostSharedBytes = size_t{16} << 10U;
// Planning holds up the loop.
constexpr size_t kMostQueryBytes = size_t{128} << 10U;

// An array is for `= ANY ($1)`, and an object for a JSON column.
StatusOr<Value> ArgumentText(const Json& argument, bool is_element = false) {
  if (argument.IsNull()) return Value();
  if (argument.IsScalar()) return Value(argument.text);
  if (argument.IsObject() || is_element) return PrintJson(argument, JsonStyle::kAsWritten);
  ArrayLiteralBuilder array;
  for (const Json& element : argument) {
    ASSIGN_OR_RETURN(const Value text, ArgumentText(element, true));
    array.AddNullable(text);
  }
  return std::move(array).Finish();
}

}  // namespace

StatusOr<NamedRow> RowNamedBy(const HttpExchange& request, const Token& token, const Model& model) {
  const std::string& name = request.path[kFirstKeySegment - 1];
  RETURN_IF_ERROR(token.MayRead(name));
  NamedRow named{.table = model.FindTable(name)};
  if (named.table == nullptr) return AnswerIsNo("{}", model.NoSuchTable(name));
  const Table& table = *named.table;
  if (table.is_only_in_postgres) return Invalid("{}", table.NotInRedis());

  const auto segments = std::span(request.path).subspan(kFirstKeySegment);
  if (segments.size() != (request.parameters.empty() ? table.key.size() : 0)) {
    return Invalid(
        "name a row of {} by {} segments in the path, or else by its unique columns as parameters",
        name, table.key.size());
  }
  std::vector<Json> key(1);
  for (size_t i = 0; i < segments.size(); ++i)
    key.push_back({.shape = Json::Shape::kString,
                   .key = table.columns[table.key[i]].name,
                   .text = segments[i]});
  for (const auto& [column, text] : request.parameters)
    key.push_back({.shape = Json::Shape::kString, .key = column, .text = text});
  const auto nodes = static_cast<uint32_t>(key.size());
  key[0] = {.shape = Json::Shape::kObject, .children = nodes - 1, .nodes = nodes};
  ASSIGN_OR_RETURN(named.address, ReadAddress(table, key[0], named.columns));
  return named;
}

Task<StatusOr<HttpAnswer>> ReadRoutes::GetRow(const Token& token, const HttpExchange& request,
                                              CacheReader& reader) {
  CO_ASSIGN_OR_RETURN(const NamedRow named, RowNamedBy(request, token, reader.Tables()));
  const Table& table = *named.table;
  auto reading = named.address.unique ? FindRow(reader, table, named.address)
                                      : readers_.Row(reader, table, named.address.text);
  CO_ASSIGN_OR_RETURN(const PackedRow row, co_await reading);
  if (!row) co_return NoRowAt(table, named.address);
  co_return JsonAnswer(RowJson(table, row));
}

// The result lasts until the next call.
StatusOr<const SqlSyntax*> ReadRoutes::Parsed(std::string_view sql) {
  if (const auto known = parsed_.find(sql); known != parsed_.end()) return &known->second;
  ASSIGN_OR_RETURN(SqlSyntax syntax, SqlSyntax::ParseSelect(std::string(sql)));
  if (parsed_bytes_ > kMostParsedBytes) {
    parsed_.clear();
    parsed_bytes_ = 0;
  }
  parsed_bytes_ += sql.size();
  return &parsed_.emplace(sql, std::move(syntax)).first->second;
}

StatusOr<QueryPlan> ReadRoutes::Plan(const Token& token, const HttpExchange& request,
                                     const Model& model) {
  if (request.body.size() > kMostQueryBytes)
    return TooLarge("a query with its arguments can have {} bytes", kMostQueryBytes);
  ASSIGN_OR_RETURN(const Json* body,
                   parser_.Parse(WithoutByteOrderMark(request.body), kMaxNesting));
  const Json* sql = body->IsObject() ? body->Find("sql") : nullptr;
  const Json* arguments = sql != nullptr ? body->Find("args") : nullptr;
  const bool has_shape = sql != nullptr && sql->IsString() &&
                         (arguments == nullptr || arguments->IsArray()) &&
                         body->children == (arguments != nullptr ? 2U : 1U);
  if (!has_shape)
    return Invalid(
        R"(a query is {{"sql": "SELECT ...", "args": [...]}}, where `args` may be left out)");
  QueryInput input{.check_access = std::bind_front(&Token::MayRead, &token)};
  if (arguments != nullptr) {
    for (const Json& argument : *arguments) {
      ASSIGN_OR_RETURN(input.arguments.emplace_back(), ArgumentText(argument));
    }
  }
  ASSIGN_OR_RETURN(const SqlSyntax* syntax, Parsed(sql->text));
  ASSIGN_OR_RETURN(QueryPlan plan, PlanQuery(model, *syntax, input));
  // One more shows that there are too many.
  plan.select.limit = std::min(plan.select.limit.value_or(INT64_MAX), config_.most_rows + 1);
  return plan;
}

// Many ask for the same leaderboard. They can share a read, if it starts after they have all asked.
Task<StatusOr<HttpAnswer>> ReadRoutes::PostQuery(const Token& token, const HttpExchange& request,
                                                 CacheReader& reader) {
  const auto [shared, is_first] = starting_.try_emplace({&token, &reader.Tables(), request.body});
  if (!is_first) {
    const auto same = shared->second.emplace_back(scope_.Clock());
    auto answer = co_await same;
    if (!IsPostponed(answer.status())) co_return answer;
    answer = co_await Query(token, request, reader);
    co_return answer;
  }
  (co_await scope_.Sleep(absl::ZeroDuration())).IgnoreError();
  const auto others = std::move(starting_.extract(shared).mapped());
  auto answer = co_await Query(token, request, reader);
  const bool is_large = answer.ok() && answer->body.size() > kMostSharedBytes;
  for (const auto& other : others)
    other.Set(is_large ? Postponed("it is too large to share") : answer);
  co_return answer;
}

Task<StatusOr<HttpAnswer>> ReadRoutes::Query(const Token& token, const HttpExchange& request,
                                             CacheReader& reader) {
  CO_ASSIGN_OR_RETURN(const QueryPlan plan, Plan(token, request, reader.Tables()));
  const JsonRows shape(plan.select.ShownColumns());
  std::string json = R"({"rows": [)";
  int64_t rows = 0;
  const Results::Sink sink = [&](const Row& row) {
    if (rows++ > 0) json += ", ";
    json += shape.Text(row);
  };
  CO_RETURN_IF_ERROR(co_await RunQuery(reader, plan, sink));
  if (rows > config_.most_rows)
    co_return TooLarge("the answer has more than {} rows, which is api.max_rows; add a LIMIT",
                       config_.most_rows);
  co_return JsonAnswer(std::move(json += "]}"));
}

}  // namespace cellsync
