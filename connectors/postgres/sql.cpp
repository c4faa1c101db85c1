#include "connectors/postgres/sql.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>

#include "core/base/text.h"
#include "core/sql/syntax.h"

namespace cellsync {
namespace {

// Values must print the same whatever the server's or the role's defaults are. A frozen daemon must
// not keep its locks, and row security must fail rather than hide rows.
constexpr std::string_view kSessionSetup = R"(
  SET timezone = 'UTC'; SET datestyle = 'ISO, YMD'; SET intervalstyle = 'postgres';
  SET bytea_output = 'hex'; SET extra_float_digits = 1; SET standard_conforming_strings = on;
  SET array_nulls = on; SET row_security = off; SET jit = off; SET statement_timeout = 0;
  SET default_transaction_isolation = 'read committed';
  SET idle_in_transaction_session_timeout = '5s';
  SELECT set_config('synchronous_commit', 'local', false) WHERE current_setting('synchronous_commit') = 'off';
  SHOW server_encoding)";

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

StatusOr<SqlResult> Sql::Execute(const std::string& sql, const Parameters& parameters) {
  SqlResult result = session_.Execute(sql, parameters);
  last_state_ = result.state;
  if (result.error.empty()) return result;
  const std::string message = OnOneLine(std::move(result.error));
  constexpr std::array kPassing = {"08",    "25", "40", "53", "55P03",
                                   "55006", "57", "58", "72", "XX"};
  constexpr std::array kOfSchema = {"0A", "28", "2B", "3D", "3F", "42", "55"};
  if (result.state.empty() || InClass(result.state, kPassing))
    return Unavailable("{}: {}", Name(), message);
  if (InClass(result.state, kOfSchema)) return Unsafe("{}: {}", Name(), message);
  return absl::OutOfRangeError(message);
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
  const std::string error = session_.Connect(settings_.connection.options);
  if (!error.empty()) return Unavailable("{}: {}", Name(), OnOneLine(error));
  const auto encoding = One(std::string(kSessionSetup));
  if (encoding.ok() && *encoding == "UTF8") return OkStatus();
  session_.Disconnect();
  return encoding.ok()
             ? Unsafe("{} has the encoding {}; cellsync needs UTF8", Name(), encoding->value_or(""))
             : encoding.status();
}

int64_t IntegerOf(const Value& value) { return value ? ToNumber(*value).value_or(0) : 0; }

Status PostgresConnection::Prepare() {
  if (sql_.session_.IsConnected()) return OkStatus();
  return reconnects_ ? sql_.Connect() : Unavailable("{}: the connection was lost", sql_.Name());
}

}  // namespace cellsync
