#include "core/sql/functions.h"

#include <algorithm>
#include <array>

#include "core/base/text.h"
#include "core/sql/typing.h"
#include "core/values/array.h"
#include "core/values/json.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

using Op = Expression::Op;
using Compiled = StatusOr<Expression>;
using Arguments = std::span<const Value>;

Status Unsupported(std::string_view name) {
  return Invalid("the function {}() is not supported", name);
}

Expression Giving(Kind kind, Expression call) {
  call.type = {.kind = kind};
  return call;
}

Status RequireText(const Expression& argument) {
  if (argument.type.IsText()) return OkStatus();
  return Invalid("expected text, not {}", argument.type.Name());
}

// The cast drops a char's padding.
template <Kind kResult>
Compiled OnText(Expression call) {
  Expression& argument = call.operands[0];
  RETURN_IF_ERROR(RequireText(argument));
  ASSIGN_OR_RETURN(argument, CastTo({.kind = Kind::kText}, std::move(argument)));
  if (const Collation* collation = CollationOf(call)) call.collation = *collation;
  return Giving(kResult, std::move(call));
}

Compiled OnLetters(Expression call) {
  ASSIGN_OR_RETURN(call, OnText<Kind::kText>(std::move(call)));
  if (call.collation.case_rules != CaseRules::kUnknown) return call;
  return Invalid("letter case depends on a collation whose rules cellsync does not know");
}

Compiled OnBytes(Expression call) {
  if (!call.operands[0].type.Is(Kind::kBytea)) RETURN_IF_ERROR(RequireText(call.operands[0]));
  return Giving(Kind::kInteger, std::move(call));
}

Compiled OnTextOrBytes(Expression call) {
  if (call.operands[0].type.Is(Kind::kBytea))
    return Calling("octet_length", std::move(call.operands));
  return OnText<Kind::kInteger>(std::move(call));
}

Compiled OnNumber(Expression call) {
  call.type = call.operands[0].type.Unlimited();
  if (!call.type.IsNumber()) return Unsupported(call.function->name);
  return call;
}

// A second argument is the dimension.
Compiled OnArray(Expression call) {
  const bool has_other_dimension = call.operands.size() > 1 && call.operands[1].constant != "1";
  if (!call.operands[0].type.array || has_other_dimension) return Unsupported(call.function->name);
  return Giving(Kind::kInteger, std::move(call));
}

Compiled OnTexts(Expression call) {
  for (Expression& argument : call.operands) {
    RETURN_IF_ERROR(RequireText(argument));
    ASSIGN_OR_RETURN(argument, CastTo({.kind = Kind::kText}, std::move(argument)));
  }
  return Giving(Kind::kText, std::move(call));
}

// A second argument is a member's name.
template <Kind kResult>
Compiled OnJsonb(Expression call) {
  const Type& last = call.operands.back().type;
  const bool has_name = call.operands.size() == 1 || last.Is(Kind::kText);
  if (!call.operands[0].type.Is(Kind::kJsonb) || !has_name) return Unsupported(call.function->name);
  return Giving(kResult, std::move(call));
}

Compiled AsCountOfNulls(Expression call) {
  return Operation(Op::kCountNulls, {.kind = Kind::kInteger}, std::move(call.operands));
}

Compiled AsCountOfValues(Expression call) {
  Expression all = Constant({.kind = Kind::kInteger}, std::to_string(call.operands.size()));
  ASSIGN_OR_RETURN(Expression nulls, AsCountOfNulls(std::move(call)));
  return Calculating(Arithmetic::kSubtract, std::move(all), std::move(nulls));
}

Compiled AsLength(Expression call) { return Calling("length", std::move(call.operands)); }

Compiled AsNow(Expression /*call*/) {
  return Operation(Op::kNow, {.kind = Kind::kTimestamptz}, {});
}

Compiled AsRandomUuid(Expression /*call*/) {
  return Operation(Op::kRandomUuid, {.kind = Kind::kUuid}, {});
}

Compiled AsCastInUtc(Expression call) {
  const std::string zone = AsciiLower(call.operands[0].constant.value_or(""));
  Expression& moment = call.operands[1];
  if (zone != "utc" || !moment.type.IsTimestamp()) return Unsupported(call.function->name);
  const Kind other = moment.type.kind == Kind::kTimestamp ? Kind::kTimestamptz : Kind::kTimestamp;
  return Operation(Op::kCastInUtc, {.kind = other}, {std::move(moment)});
}

StatusOr<Value> Abs(const Expression& call, Arguments arguments) {
  const std::string& number = *arguments[0];
  return ParseText(call.type, number.substr(number.starts_with('-') ? 1 : 0));
}

StatusOr<Value> Cardinality(const Expression& call, Arguments arguments) {
  return std::to_string(Elements(call.operands[0].type, *arguments[0]).size());
}

StatusOr<Value> ArrayLength(const Expression& call, Arguments arguments) {
  return arguments[0] == "[]" ? Value() : Cardinality(call, arguments);
}

StatusOr<Value> Btrim(const Expression& /*call*/, Arguments arguments) {
  const std::string& text = *arguments[0];
  const size_t first = text.find_first_not_of(' ');
  if (first == std::string::npos) return "";
  return text.substr(first, text.find_last_not_of(' ') + 1 - first);
}

StatusOr<Value> Length(const Expression& /*call*/, Arguments arguments) {
  return std::to_string(CharacterCount(*arguments[0]));
}

StatusOr<Value> OctetLength(const Expression& call, Arguments arguments) {
  const size_t size = arguments[0]->size();
  // A bytea is held as "\x" and two digits for each byte.
  return std::to_string(call.operands[0].type.IsText() ? size : (size / 2) - 1);
}

StatusOr<Value> LowerCase(const Expression& call, Arguments arguments) {
  return Lower(call.collation.case_rules, *arguments[0]);
}

StatusOr<Value> UpperCase(const Expression& call, Arguments arguments) {
  return Upper(call.collation.case_rules, *arguments[0]);
}

StatusOr<Value> Concatenate(const Expression& /*call*/, Arguments arguments) {
  return *arguments[0] + *arguments[1];
}

// It lasts until the next call.
StatusOr<const Json*> Document(const Value& jsonb) {
  thread_local JsonParser parser;
  return parser.Parse(jsonb.value_or("null"));
}

StatusOr<Value> JsonbTypeof(const Expression& /*call*/, Arguments arguments) {
  // In the order of Json::Shape.
  constexpr std::array kNames = {"null", "boolean", "number", "string", "array", "object"};
  ASSIGN_OR_RETURN(const Json* json, Document(arguments[0]));
  return kNames.at(static_cast<size_t>(json->shape));
}

StatusOr<Value> Member(const Expression& call, Arguments arguments) {
  ASSIGN_OR_RETURN(const Json* json, Document(arguments[0]));
  const Json* member = json->IsObject() ? json->Find(*arguments[1]) : nullptr;
  if (member == nullptr || (call.type.IsText() && member->IsNull())) return Value();
  if (call.type.IsText() && member->IsString()) return std::string(member->text);
  return PrintJson(*member, JsonStyle::kJsonb);
}

// Of an array, it asks for a string among the elements.
StatusOr<Value> HasKey(const Expression& /*call*/, Arguments arguments) {
  ASSIGN_OR_RETURN(const Json* json, Document(arguments[0]));
  const auto is_the_string = [&](const Json& item) {
    return item.IsString() && item.text == arguments[1];
  };
  bool has = is_the_string(*json);
  for (const Json& child : *json)
    has = has || (json->IsObject() ? child.key == arguments[1] : is_the_string(child));
  return has ? "true" : "false";
}

constexpr auto kFunctions = std::to_array<Function>({
    {"->", 2, OnJsonb<Kind::kJsonb>, Member},
    {"->>", 2, OnJsonb<Kind::kText>, Member},
    {"?", 2, OnJsonb<Kind::kBoolean>, HasKey},
    {"||", 2, OnTexts, Concatenate},
    {"abs", 1, OnNumber, Abs},
    {"array_length", 2, OnArray, ArrayLength},
    {"btrim", 1, OnText<Kind::kText>, Btrim},
    {"cardinality", 1, OnArray, Cardinality},
    {"char_length", 1, AsLength},
    {"character_length", 1, AsLength},
    {"clock_timestamp", 0, AsNow},
    {"gen_random_uuid", 0, AsRandomUuid},
    {"jsonb_typeof", 1, OnJsonb<Kind::kText>, JsonbTypeof},
    {"length", 1, OnTextOrBytes, Length},
    {"lower", 1, OnLetters, LowerCase},
    {"now", 0, AsNow},
    {"num_nonnulls", kAnyNumber, AsCountOfValues},
    {"num_nulls", kAnyNumber, AsCountOfNulls},
    {"octet_length", 1, OnBytes, OctetLength},
    {"statement_timestamp", 0, AsNow},
    {"timezone", 2, AsCastInUtc},
    {"transaction_timestamp", 0, AsNow},
    {"upper", 1, OnLetters, UpperCase},
    {"uuid_generate_v4", 0, AsRandomUuid},
});

}  // namespace

StatusOr<Expression> Calling(std::string_view name, std::vector<Expression> arguments) {
  for (const Function& function : kFunctions) {
    const bool takes_them = function.arguments == kAnyNumber
                                ? !arguments.empty()
                                : function.arguments == arguments.size();
    if (function.name != name || !takes_them) continue;
    Expression call = Operation(Op::kCall, {}, std::move(arguments));
    call.function = &function;
    return function.compile(std::move(call));
  }
  return Unsupported(name);
}

bool IsOperator(std::string_view name) {
  return std::ranges::count(kFunctions, name, &Function::name) > 0;
}

bool IsCallOf(const Expression& expression, std::string_view name) {
  return expression.op == Op::kCall && expression.function->name == name;
}

}  // namespace cellsync
