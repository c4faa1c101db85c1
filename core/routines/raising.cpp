#include "core/routines/raising.h"

#include <algorithm>
#include <array>

#include "core/routines/variables.h"
#include "core/sql/typing.h"

namespace cellsync::routine {
namespace {

using Condition = std::pair<std::string_view, std::string_view>;

constexpr auto kConditions = std::to_array<Condition>({
    {"assert_failure", "P0004"},
    {"cardinality_violation", "21000"},
    {"check_violation", "23514"},
    {"data_exception", "22000"},
    {"datetime_field_overflow", "22008"},
    {"division_by_zero", "22012"},
    {"duplicate_object", "42710"},
    {"exclusion_violation", "23P01"},
    {"feature_not_supported", "0A000"},
    {"foreign_key_violation", "23503"},
    {"insufficient_privilege", "42501"},
    {"insufficient_resources", "53000"},
    {"integrity_constraint_violation", "23000"},
    {"invalid_authorization_specification", "28000"},
    {"invalid_parameter_value", "22023"},
    {"invalid_password", "28P01"},
    {"invalid_text_representation", "22P02"},
    {"lock_not_available", "55P03"},
    {"no_data_found", "P0002"},
    {"not_null_violation", "23502"},
    {"null_value_not_allowed", "22004"},
    {"numeric_value_out_of_range", "22003"},
    {"object_in_use", "55006"},
    {"object_not_in_prerequisite_state", "55000"},
    {"program_limit_exceeded", "54000"},
    {"raise_exception", "P0001"},
    {"restrict_violation", "23001"},
    {"too_many_rows", "P0003"},
    {"undefined_object", "42704"},
    {"unique_violation", "23505"},
});

Expression Text(std::string text) { return Constant({.kind = Kind::kText}, std::move(text)); }

// Each % takes an argument.
StatusOr<std::vector<Expression>> PartsOfMessage(const std::string& format,
                                                 std::vector<Expression> arguments) {
  std::vector<Expression> parts;
  std::string text;
  auto argument = arguments.begin();
  for (size_t i = 0; i < format.size(); ++i) {
    const bool is_escaped = format.compare(i, 2, "%%") == 0;
    if (format[i] != '%' || is_escaped) {
      text += format[i];
      i += is_escaped ? 1 : 0;
      continue;
    }
    if (argument == arguments.end()) return Invalid("RAISE has too few arguments");
    parts.push_back(Text(std::exchange(text, "")));
    parts.push_back(std::move(*argument++));
  }
  parts.push_back(Text(text));
  return parts;
}

Status ReadFormat(Builder& builder, Tokens& tokens, Raise& raise) {
  ASSIGN_OR_RETURN(const Expression format,
                   CompileValue(builder, tokens.TakeUntil({",", "using"})));
  if (!format.untyped || !format.constant) return Invalid("this RAISE is not supported");
  std::vector<Expression> arguments;
  while (tokens.Take(",")) {
    ASSIGN_OR_RETURN(arguments.emplace_back(),
                     CompileValue(builder, tokens.TakeUntil({",", "using"})));
  }
  ASSIGN_OR_RETURN(raise.message, PartsOfMessage(*format.constant, std::move(arguments)));
  return OkStatus();
}

Status ReadOption(Builder& builder, Tokens& tokens, Raise& raise) {
  const std::string option = tokens.TakeWord();
  tokens.TakeWord();
  ASSIGN_OR_RETURN(const Expression value, CompileValue(builder, tokens.TakeUntil({","})));
  const bool is_repeated = (option == "errcode" && (raise.code || !raise.sqlstate.empty())) ||
                           (option == "message" && !raise.message.empty());
  if (is_repeated) return Invalid("RAISE has its {} twice", option);
  if (option == "errcode") raise.code = value;
  if (option == "message") raise.message = {value};
  if (option == "constraint") raise.constraint = value;
  raise.options.push_back(value);
  return value.IsRandom() ? Invalid("a volatile option of RAISE is not supported") : OkStatus();
}

}  // namespace

StatusOr<std::string> SqlstateNamed(std::string_view name) {
  const bool is_state =
      name.size() == 5 &&
      name.find_first_not_of("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == std::string_view::npos;
  if (is_state && name != "00000") return std::string(name);
  const auto* condition = std::ranges::find(kConditions, name, &Condition::first);
  if (condition == kConditions.end())
    return Unsure("the condition {} is not supported; give its SQLSTATE", name);
  return std::string(condition->second);
}

StatusOr<Action> CompileRaise(Builder& builder, const std::string& text) {
  Tokens tokens(text);
  if (tokens.AtEnd()) return Invalid("RAISE alone is not supported");
  Raise raise{.is_error = !tokens.Is({"debug", "log", "info", "notice", "warning"})};
  if (!raise.is_error || tokens.Is({"exception"})) tokens.TakeWord();
  std::string condition;
  if (tokens.Take("sqlstate")) {
    ASSIGN_OR_RETURN(const Expression state, CompileValue(builder, tokens.TakeUntil({"using"})));
    condition = state.constant.value_or("");
  } else if (!tokens.Is({"using"})) {
    const std::string word = Tokens(tokens).TakeWord();
    const bool is_format = word.ends_with('\'') || word.ends_with('$');
    if (is_format) RETURN_IF_ERROR(ReadFormat(builder, tokens, raise));
    if (!is_format) condition = tokens.TakeWord();
  }
  if (!condition.empty()) {
    ASSIGN_OR_RETURN(raise.sqlstate, SqlstateNamed(condition));
  }
  for (bool has_more = tokens.Take("using"); has_more; has_more = tokens.Take(","))
    RETURN_IF_ERROR(ReadOption(builder, tokens, raise));
  if (!tokens.AtEnd() || tokens.IsLost()) return Invalid("this RAISE is not supported");
  if (raise.message.empty())
    raise.message = {raise.code.value_or(Text(condition.empty() ? "P0001" : condition))};
  if (raise.sqlstate.empty()) raise.sqlstate = "P0001";
  return raise;
}

}  // namespace cellsync::routine
