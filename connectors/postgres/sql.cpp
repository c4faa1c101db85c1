#include "connectors/postgres/sql.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>

#include <fmt/ranges.h>
#include "core/base/text.h"
#include "core/sql/syntax.h"

namespace cellsync {
namespace {

constexpr size_t kStreamedRows = 2000;
constexpr size_t kPageBytes = size_t{4} << 20U;

// Values and names must print the same whatever the server's or the role's defaults are. Foreign
// keys must act, row security must fail rather than hide rows, no work may be cut short, and a
// frozen daemon must not keep its locks. A setting that this version lacks reads as NULL.
constexpr std::string_view kSettings = R"(
SELECT set_config(name, value, true) FROM (VALUES
    ('transaction_timeout', '0'), ('lock_timeout', '{}'), ('idle_in_transaction_session_timeout', '5s'),
    ('timezone', 'UTC'), ('datestyle', 'ISO, YMD'), ('intervalstyle', 'postgres'), ('bytea_output', 'hex'),
    ('extra_float_digits', '1'), ('standard_conforming_strings', 'on'), ('array_nulls', 'on'),
    ('quote_all_identifiers', 'off'), ('row_security', 'off'), ('jit', 'off'), ('session_replication_role', 'origin'),
    ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'local'))
  ) wanted(name, value) WHERE current_setting(name, true) <> value)";

std::string OnOneLine(std::string text) {
  // The context is the statement, which is ours and long.
  text.resize(std::min({text.size(), text.find("\nCONTEXT:"), text.find("\nLINE ")}));
  if (text.starts_with("ERROR:")) text.erase(0, 6);
  absl::RemoveExtraAsciiWhitespace(&text);
  std::ranges::replace_if(text, absl::ascii_isspace, ' ');
  return text;
}

template <size_t N>
bool InClass(const std::string& state, const std::array<const char*, N>& classes) {
  return std::ranges::any_of(classes, [&](const char* start) { return state.starts_with(start); });
}

}  // namespace

StatusOr<SqlResult> Sql::ExecuteOnLiveConnection(const std::string& sql) {
  Require(!in_transaction_);
  if (session_.IsConnected()) {
    auto result = Judge(session_.Execute(sql, {}));
    if (result.ok()) return result;
    // The server may have closed a connection that stood idle.
    Disconnect();
  }
  RETURN_IF_ERROR(Connect());
  return Judge(session_.Execute(sql, {}));
}

StatusOr<std::vector<Row>> Sql::Glance(const std::string& query) {
  ASSIGN_OR_RETURN(SqlResult result,
                   ExecuteOnLiveConnection("SET LOCAL statement_timeout = 0; " + query));
  return std::move(result.rows);
}

Status Sql::Begin(Isolation isolation, const std::vector<std::string>& tables,
                  std::string_view settings) {
  const int64_t patience_ms =
      absl::ToInt64Milliseconds(settings_.patience.value_or(absl::ZeroDuration()));
  std::string begin = fmt::format(
      "BEGIN ISOLATION LEVEL {}; SET LOCAL statement_timeout = 0;",
      isolation == Isolation::kSnapshot ? "REPEATABLE READ READ ONLY" : "READ COMMITTED");
  begin += settings;
  if (!tables.empty())
    begin += fmt::format("SET LOCAL lock_timeout = {}; LOCK {} IN ACCESS SHARE MODE;", patience_ms,
                         fmt::join(tables, ", "));
  RETURN_IF_ERROR(ExecuteOnLiveConnection(begin + fmt::format(kSettings, patience_ms)).status());
  in_transaction_ = true;
  return OkStatus();
}

Status Sql::End(const std::string& how) {
  Require(std::exchange(in_transaction_, false));
  return Judge(session_.Execute(how, {})).status();
}

void Sql::Disconnect() {
  session_.Disconnect();
  in_transaction_ = false;
}

StatusOr<SqlResult> Sql::Execute(const std::string& sql, const Parameters& parameters) {
  if (in_transaction_) return Judge(session_.Execute(sql, parameters));
  RETURN_IF_ERROR(Begin());
  auto result = Judge(session_.Execute(sql, parameters));
  if (result.ok()) RETURN_IF_ERROR(Commit());
  if (!result.ok()) Disconnect();
  return result;
}

Status Sql::Stream(const std::string& query) {
  if (!in_transaction_) return Unavailable("{}: the connection was lost", Name());
  return Judge(session_.Stream(query)).status();
}

StatusOr<std::vector<Row>> Sql::NextRows() {
  if (!in_transaction_) return Unavailable("{}: the connection was lost", Name());
  ASSIGN_OR_RETURN(SqlResult result, Judge(session_.NextRows(kStreamedRows, kPageBytes)));
  return std::move(result.rows);
}

StatusOr<SqlResult> Sql::Judge(SqlResult result) {
  if (result.error.empty()) return result;
  failure_ = {.state = result.state,
              .message = OnOneLine(result.error),
              .has_context = result.error.find("\nCONTEXT:") != std::string::npos};
  const std::string& message = failure_.message;
  constexpr std::array kPassing = {"08",    "25", "40", "53", "55P03",
                                   "55006", "57", "58", "72", "XX"};
  constexpr std::array kOfSchema = {"0A", "28", "2B", "3D", "3F", "42", "55"};
  if (result.state.empty() || InClass(result.state, kPassing))
    return Unavailable("{}: {}", Name(), message);
  if (InClass(result.state, kOfSchema)) return Unsafe("{}: {}", Name(), message);
  return Refused("{}", message);
}

StatusOr<std::vector<Row>> Sql::Rows(const std::string& sql, const Parameters& parameters) {
  ASSIGN_OR_RETURN(SqlResult result, Execute(sql, parameters));
  return std::move(result.rows);
}

StatusOr<Value> Sql::One(const std::string& sql, const Parameters& parameters) {
  ASSIGN_OR_RETURN(std::vector<Row> rows, Rows(sql, parameters));
  return rows.empty() ? Value() : std::move(rows[0][0]);
}

std::string Sql::Own(std::string_view name) const {
  return fmt::format("{}.{}", QuoteIdentifier(settings_.own_schema), name);
}

Status Sql::Connect() {
  failure_ = {};
  if (!reconnects_) return Unavailable("{}: the connection was lost", Name());
  const std::string error = session_.Connect(settings_.connection.options);
  if (!error.empty()) return Unavailable("{}: {}", Name(), OnOneLine(error));
  const auto shown = Judge(session_.Execute("SHOW server_encoding", {}));
  const std::string encoding = shown.ok() ? shown->rows.at(0).at(0).value_or("") : "";
  if (encoding == "UTF8") return OkStatus();
  session_.Disconnect();
  return shown.ok() ? Unsafe("{} has the encoding {}; cellsync needs UTF8", Name(), encoding)
                    : shown.status();
}

int64_t IntegerOf(const Value& value) { return value ? ToNumber(*value).value_or(0) : 0; }

// With EXCLUDE CURRENT ROW for a frame, PostgreSQL would add up all rows again for each.
std::string Page::Query() const {
  return fmt::format(R"(
    SELECT {0} FROM (
      SELECT *, sum({3}) OVER (ORDER BY {2} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
      FROM (SELECT * FROM {1} ORDER BY {2} LIMIT {4}) first) page
    WHERE coalesce(bytes_before, 0) < {5} ORDER BY {2})",
                     columns, from, order, bytes, most_rows, kPageBytes);
}

Timer PostgresConnection::StartDeadline() {
  if (!sql_.settings_.patience) return nullptr;
  return loop_.After(4 * *sql_.settings_.patience, [this] { sql_.session_.HangUp(); });
}

}  // namespace cellsync
