// Functions of text, and the casts that go by way of it.
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>

#include "core/sql/functions.h"
#include "core/values/printing.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

using Compiled = StatusOr<Expression>;
using enum Kind;

Status RequireText(const Expression& argument) {
  if (argument.type.IsText()) return OkStatus();
  return Invalid("expected text, not {}", argument.type.Name());
}

// The cast drops a char's padding.
template <Kind kResult>
Compiled OnText(Expression call) {
  Expression& argument = call.operands[0];
  RETURN_IF_ERROR(RequireText(argument));
  ASSIGN_OR_RETURN(argument, CastTo({.kind = kText}, std::move(argument)));
  call.collation = CollationOf(call).value_or(Collation());
  return Giving({.kind = kResult}, std::move(call));
}

Compiled OnLetters(Expression call) {
  ASSIGN_OR_RETURN(call, OnText<kText>(std::move(call)));
  if (call.collation.case_rules != CaseRules::kUnknown) return call;
  return Invalid("letter case depends on a collation whose rules cellsync does not know");
}

Compiled OnBytes(Expression call) {
  if (!call.operands[0].type.Is(kBytea)) RETURN_IF_ERROR(RequireText(call.operands[0]));
  return Giving({.kind = kInteger}, std::move(call));
}

Compiled OnTextOrBytes(Expression call) {
  if (call.operands[0].type.Is(kBytea)) return Calling("octet_length", std::move(call.operands));
  return OnText<kInteger>(std::move(call));
}

// One side of `||` can be of another type, unless that has a `||` of its own.
Compiled OnTextAndAny(Expression call) {
  const auto is_text = [](const Expression& one) { return one.type.IsText(); };
  const auto has_own = [](const Expression& one) {
    return one.type.array || one.type.Is(kJsonb) || one.type.Is(kBytea);
  };
  if (std::ranges::none_of(call.operands, is_text) || std::ranges::any_of(call.operands, has_own))
    return Unsupported(call);
  for (Expression& argument : call.operands) {
    ASSIGN_OR_RETURN(argument, Converted({.kind = kText}, std::move(argument)));
  }
  return Giving({.kind = kText}, std::move(call));
}

Compiled OnAny(Expression call) {
  if (call.operands.empty()) return Unsupported(call);
  if (call.function->name != "concat") RETURN_IF_ERROR(RequireText(call.operands[0]));
  if (call.function->name != "concat" && call.operands[0].type.Is(kChar)) return Unsupported(call);
  if (call.function->name == "concat_ws" && call.operands.size() < 2) return Unsupported(call);
  return Giving({.kind = kText}, std::move(call));
}

Compiled AsLength(Expression call) { return Calling("length", std::move(call.operands)); }

int64_t LengthOf(std::string_view text) { return static_cast<int64_t>(CharacterCount(text)); }

// The characters from `first` until before `end`, counted from 0, as far as there are any.
std::string Slice(std::string_view text, int64_t first, int64_t end) {
  const auto bytes = [&](int64_t count) {
    return CharacterBytes(text,
                          static_cast<size_t>(std::clamp<int64_t>(count, 0, std::ssize(text))));
  };
  return end <= first ? "" : std::string(text.substr(bytes(first), bytes(end) - bytes(first)));
}

StatusOr<Value> Left(const Call& call) {
  const int64_t count = call.Integer(1);
  return Slice(call[0], 0, count < 0 ? LengthOf(call[0]) + count : count);
}

StatusOr<Value> Right(const Call& call) {
  const int64_t count = call.Integer(1);
  if (count == INT32_MIN) return LeftToPostgres(call);
  return Slice(call[0], count < 0 ? -count : LengthOf(call[0]) - count, INT32_MAX);
}

StatusOr<Value> Substring(const Call& call) {
  const int64_t first = call.Integer(1) - 1;
  if (call.Size() == 2) return Slice(call[0], first, INT32_MAX);
  const int64_t end = first + call.Integer(2);
  if (end < first || end >= INT32_MAX) return LeftToPostgres(call);
  return Slice(call[0], first, end);
}

StatusOr<Value> Position(const Call& call) {
  const size_t found = call[0].find(call[1]);
  return std::to_string(found == std::string::npos ? 0 : 1 + LengthOf(call[0].substr(0, found)));
}

StatusOr<Value> StartsWith(const Call& call) { return Truth(call[0].starts_with(call[1])); }

StatusOr<Value> Replace(const Call& call) {
  if (call[1].empty()) return call[0];
  if (call[0].size() / call[1].size() * call[2].size() > kMaxValueBytes)
    return LeftToPostgres(call);
  return absl::StrReplaceAll(call[0], {{call[1], call[2]}});
}

StatusOr<Value> Repeated(const Call& call, const std::string& text, int64_t times) {
  if (text.empty() || times <= 0) return "";
  if (text.size() * static_cast<size_t>(times) > kMaxValueBytes) return LeftToPostgres(call);
  std::string result;
  for (; times > 0; --times) result += text;
  return result;
}

StatusOr<Value> Repeat(const Call& call) { return Repeated(call, call[0], call.Integer(1)); }

template <bool kOnLeft>
StatusOr<Value> Pad(const Call& call) {
  const std::string text = Slice(call[0], 0, call.Integer(1));
  const std::string fill = call.Size() > 2 ? call[2] : " ";
  const int64_t missing = call.Integer(1) - LengthOf(text);
  if (fill.empty()) return text;
  ASSIGN_OR_RETURN(const Value enough, Repeated(call, fill, 1 + (missing / LengthOf(fill))));
  const std::string padding = Slice(enough.value_or(""), 0, missing);
  return kOnLeft ? padding + text : text + padding;
}

StatusOr<Value> SplitPart(const Call& call) {
  if (call.Integer(2) < 1 || call[1].empty()) return LeftToPostgres(call);
  std::string_view rest = call[0];
  for (int64_t part = 1; part < call.Integer(2); ++part) {
    const size_t end = rest.find(call[1]);
    if (end == std::string_view::npos) return "";
    rest.remove_prefix(end + call[1].size());
  }
  return std::string(rest.substr(0, rest.find(call[1])));
}

template <bool kFront, bool kBack>
StatusOr<Value> TrimEnds(const Call& call) {
  const std::string unwanted = call.Size() > 1 ? call[1] : " ";
  if (CharacterCount(unwanted) != unwanted.size()) return LeftToPostgres(call);
  std::string text = call[0];
  if (kBack) text.erase(text.find_last_not_of(unwanted) + 1);
  if (kFront) text.erase(0, text.find_first_not_of(unwanted));
  return text;
}

StatusOr<Value> QuoteAsLiteral(const Call& call) {
  const bool has_backslash = call[0].find('\\') != std::string::npos;
  return fmt::format("{}'{}'", has_backslash ? "E" : "",
                     absl::StrReplaceAll(call[0], {{"'", "''"}, {"\\", "\\\\"}}));
}

StatusOr<Value> Length(const Call& call) { return std::to_string(LengthOf(call[0])); }

StatusOr<Value> OctetLength(const Call& call) {
  // A bytea is held as "\x" and two digits for each byte.
  return std::to_string(call.TypeOf(0).IsText() ? call[0].size() : (call[0].size() / 2) - 1);
}

StatusOr<Value> LowerCase(const Call& call) {
  return Lower(call.node.collation.case_rules, call[0]);
}
StatusOr<Value> UpperCase(const Call& call) {
  return Upper(call.node.collation.case_rules, call[0]);
}
StatusOr<Value> Concatenate(const Call& call) { return call[0] + call[1]; }

StatusOr<std::string> Printed(const Call& call, size_t i) {
  return call.arguments[i] ? SessionText(call.TypeOf(i), call[i], call.session) : "";
}

template <bool kHasSeparator>
StatusOr<Value> Concat(const Call& call) {
  if (kHasSeparator && !call.arguments[0]) return Value();
  Value joined;
  for (size_t i = kHasSeparator ? 1 : 0; i < call.Size(); ++i) {
    if (!call.arguments[i]) continue;
    ASSIGN_OR_RETURN(const std::string text, Printed(call, i));
    joined = joined ? *joined + (kHasSeparator ? call[0] : "") + text : text;
  }
  return joined.value_or("");
}

StatusOr<Value> Format(const Call& call) {
  if (!call.arguments[0]) return Value();
  const std::string& format = call[0];
  std::string text;
  size_t next = 1;
  for (size_t i = 0; i < format.size(); ++i) {
    const bool is_directive = format[i] == '%';
    if (is_directive) ++i;
    if (!is_directive || format[i] == '%') {
      text += format[i];
      continue;
    }
    if (format[i] != 's' || next == call.Size()) return LeftToPostgres(call);
    ASSIGN_OR_RETURN(const std::string argument, Printed(call, next++));
    text += argument;
  }
  return text;
}

StatusOr<Value> ToText(const Call& call) { return Printed(call, 0); }

// PostgreSQL may take a spelling that cellsync refuses.
StatusOr<Value> FromText(const Call& call) {
  if (call.node.type.Is(kTimestamptz) && !NamesItsZone(call[0])) return LeftToPostgres(call);
  const bool may_be_endless = call[0].find("nf") != std::string::npos;
  auto value = ParseText(call.node.type, call[0]);
  return value.ok() && (!may_be_endless || call.node.type.IsJson())
             ? StatusOr<Value>(*std::move(value))
             : LeftToPostgres(call);
}

StatusOr<Value> FromJsonb(const Call& call) {
  const Type& type = call.node.type;
  if (type.Is(kBoolean))
    return call[0] == "true" || call[0] == "false" ? StatusOr<Value>(call[0])
                                                   : LeftToPostgres(call);
  if (call[0].find_first_not_of("-.0123456789") != std::string::npos) return LeftToPostgres(call);
  return CastNumber({.kind = kNumeric}, type, call[0]);
}

StatusOr<Value> IsNotZero(const Call& call) { return Truth(call[0] != "0"); }

constexpr Function kToText = {"a cast to text", 1, nullptr, ToText, Function::kUsesZone};
constexpr Function kFromText = {"a cast from text", 1, nullptr, FromText};
constexpr Function kFromJsonb = {"a cast from jsonb", 1, nullptr, FromJsonb};
constexpr Function kToBoolean = {"a cast to boolean", 1, nullptr, IsNotZero};

const Function* Conversion(const Type& from, const Type& to) {
  if (from.IsOpaque() || to.IsOpaque()) return nullptr;
  if (to.IsText()) return to.precision < 0 ? &kToText : nullptr;
  if (from.IsText() && !from.Is(kChar)) return to.array ? nullptr : &kFromText;
  if (from.Is(kJsonb) && (to.IsNumber() || to.Is(kBoolean))) return &kFromJsonb;
  return from.Is(kInteger) && to.Is(kBoolean) ? &kToBoolean : nullptr;
}

constexpr unsigned kSure = Function::kIsSure;
constexpr unsigned kPrints = Function::kTakesNulls | unsigned{Function::kUsesZone};

constexpr auto kTextFunctions = std::to_array<Function>({
    {"||", 2, OnTextAndAny, Concatenate, kSure},
    {"btrim", 1, OnText<kText>, TrimEnds<true, true>, kSure},
    {"btrim", 2, Typed<kText, kText, kText>, TrimEnds<true, true>},
    {"char_length", 1, AsLength},
    {"character_length", 1, AsLength},
    {"concat", kAnyNumber, OnAny, Concat<false>, kPrints},
    {"concat_ws", kAnyNumber, OnAny, Concat<true>, kPrints},
    {"format", kAnyNumber, OnAny, Format, kPrints},
    {"left", 2, Typed<kText, kText, kInteger>, Left},
    {"length", 1, OnTextOrBytes, Length, kSure},
    {"lower", 1, OnLetters, LowerCase, kSure},
    {"lpad", 2, Typed<kText, kText, kInteger>, Pad<true>},
    {"lpad", 3, Typed<kText, kText, kInteger, kText>, Pad<true>},
    {"ltrim", 1, Typed<kText, kText>, TrimEnds<true, false>},
    {"ltrim", 2, Typed<kText, kText, kText>, TrimEnds<true, false>},
    {"octet_length", 1, OnBytes, OctetLength, kSure},
    {"position", 2, Typed<kInteger, kText, kText>, Position},
    {"quote_literal", 1, Typed<kText, kText>, QuoteAsLiteral},
    {"repeat", 2, Typed<kText, kText, kInteger>, Repeat},
    {"replace", 3, Typed<kText, kText, kText, kText>, Replace},
    {"right", 2, Typed<kText, kText, kInteger>, Right},
    {"rpad", 2, Typed<kText, kText, kInteger>, Pad<false>},
    {"rpad", 3, Typed<kText, kText, kInteger, kText>, Pad<false>},
    {"rtrim", 1, Typed<kText, kText>, TrimEnds<false, true>},
    {"rtrim", 2, Typed<kText, kText, kText>, TrimEnds<false, true>},
    {"split_part", 3, Typed<kText, kText, kText, kInteger>, SplitPart},
    {"starts_with", 2, Typed<kBoolean, kText, kText>, StartsWith},
    {"strpos", 2, Typed<kInteger, kText, kText>, Position},
    {"substr", 2, Typed<kText, kText, kInteger>, Substring},
    {"substr", 3, Typed<kText, kText, kInteger, kInteger>, Substring},
    {"substring", 2, Typed<kText, kText, kInteger>, Substring},
    {"substring", 3, Typed<kText, kText, kInteger, kInteger>, Substring},
    {"upper", 1, OnLetters, UpperCase, kSure},
});

}  // namespace

std::span<const Function> FunctionsOfText() { return kTextFunctions; }

StatusOr<Expression> Converted(const Type& type, Expression expression) {
  const Function* function = Conversion(expression.type, type);
  if (expression.untyped || CanCast(expression.type, type) || function == nullptr)
    return CastTo(type, std::move(expression));
  Expression call = Operation(Expression::Op::kCall, type, {std::move(expression)});
  call.function = function;
  return Folded(std::move(call));
}

}  // namespace cellsync
