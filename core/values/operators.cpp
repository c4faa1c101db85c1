#include "core/values/operators.h"

#include <unicode/locid.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/values/array.h"
#include "core/values/datetime.h"
#include "core/values/interval.h"
#include "core/values/kinds.h"
#include "core/values/sqlstate.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

// A date or a timestamp, as it is read where it meets the type `other`.
Micros MomentBeside(const Type& other, const Type& type, std::string_view value,
                    absl::TimeZone zone) {
  const Micros micros = MicrosOf(type, value);
  return other.Is(Kind::kTimestamptz) && !type.Is(Kind::kTimestamptz) ? FromLocalTime(zone, micros)
                                                                      : micros;
}

StatusOr<std::string> Between(Micros from, Micros to, const Type& result,
                              const SessionRules& session) {
  if (IsInfinite(from) || IsInfinite(to)) {
    if (from == to || result.IsInteger() || !session.has_infinite_intervals)
      return WithSqlstate(sqlstate::kTimeOutOfRange, Invalid("cannot subtract infinite times"));
    return Interval{.infinite = to > from ? 1 : -1}.Text(-1);
  }
  const Interval between{.days = (to - from) / kMicrosPerDay,
                         .micros = (to - from) % kMicrosPerDay};
  if (result.IsInteger()) return std::to_string(static_cast<int64_t>(between.days));
  return between.Text(-1);
}

int CompareArrays(const Type& type, std::string_view left, std::string_view right) {
  const std::vector<Value> a = Elements(type, left);
  const std::vector<Value> b = Elements(type, right);
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    const Value& x = a[i];
    const Value& y = b[i];
    const int order = x && y ? Compare(type.Element(), *x, *y) : Order(!x, !y);
    if (order != 0) return order;
  }
  return Order(a.size(), b.size());
}

StatusOr<std::string> CombineMoments(const Type& left_type, std::string_view left, bool adds,
                                     const Type& right_type, std::string_view right,
                                     const Type& result, const SessionRules& session) {
  const Micros moment = MomentBeside(right_type, left_type, left, session.zone);
  if (right_type.IsMoment())
    return Between(MomentBeside(left_type, right_type, right, session.zone), moment, result,
                   session);
  const Interval step = right_type.IsInteger() ? Interval{.days = ToNumber(right).value_or(0)}
                                               : Interval::Parse(right).value_or(Interval());
  const absl::TimeZone zone = left_type.Is(Kind::kTimestamptz) ? session.zone : absl::UTCTimeZone();
  ASSIGN_OR_RETURN(const Micros moved, (adds ? step : -step).After(moment, zone));
  return MicrosText(result, moved);
}

std::string MapCase(CaseRules rules, std::string_view text, bool upper) {
  icu::UnicodeString letters = icu::UnicodeString::fromUTF8(text);
  icu::UnicodeString mapped;
  if (rules == CaseRules::kUnicode) {
    mapped =
        upper ? letters.toUpper(icu::Locale::getRoot()) : letters.toLower(icu::Locale::getRoot());
  } else {
    for (int32_t i = 0; i < letters.length(); i = letters.moveIndex32(i, 1)) {
      const UChar32 letter = letters.char32At(i);
      const UChar32 changed = upper ? u_toupper(letter) : u_tolower(letter);
      mapped.append(rules == CaseRules::kAscii && letter > 0x7F ? letter : changed);
    }
  }
  std::string out;
  return mapped.toUTF8String(out);
}

}  // namespace

int Compare(const Type& type, std::string_view left, std::string_view right) {
  if (left == right) return 0;
  if (type.array) return CompareArrays(type, left, right);
  return RulesOf(type.kind).compare(type, left, right);
}

int CompareForSort(const Type& type, const Value& left, const Value& right, bool descending,
                   bool nulls_first) {
  if (left && right)
    return descending ? Compare(type, *right, *left) : Compare(type, *left, *right);
  if (!left && !right) return 0;
  const bool left_comes_first = nulls_first ? !left : !right;
  return left_comes_first ? -1 : 1;
}

int Compare(const Type& left_type, std::string_view left, const Type& right_type,
            std::string_view right, const SessionRules& session) {
  if (!CrossesZones(left_type, right_type)) return Compare(left_type, left, right);
  return Order(MomentBeside(right_type, left_type, left, session.zone),
               MomentBeside(left_type, right_type, right, session.zone));
}

bool NullFirst(const Type& type, const Value& left, const Value& right) {
  return right && (!left || Compare(type, *left, *right) < 0);
}

bool CrossesZones(const Type& from, const Type& to) {
  return (from.kind == Kind::kTimestamptz) != (to.kind == Kind::kTimestamptz);
}

bool Holds(Comparison comparison, int order) {
  switch (comparison) {
    case Comparison::kEq: return order == 0;
    case Comparison::kNe: return order != 0;
    case Comparison::kLt: return order < 0;
    case Comparison::kLte: return order <= 0;
    case Comparison::kGt: return order > 0;
    case Comparison::kGte: break;
  }
  return order >= 0;
}

Comparison Mirrored(Comparison comparison) {
  switch (comparison) {
    case Comparison::kLt: return Comparison::kGt;
    case Comparison::kLte: return Comparison::kGte;
    case Comparison::kGt: return Comparison::kLt;
    case Comparison::kGte: return Comparison::kLte;
    default: return comparison;
  }
}

std::optional<Type> CommonType(const Type& left, const Type& right) {
  if (left.IsOpaque() || right.IsOpaque()) return std::nullopt;
  if (left.kind == right.kind && left.array == right.array) return left.Unlimited();
  if (left.IsNumber() && right.IsNumber()) return CommonNumberType(left, right);
  if (left.IsMoment() && right.IsMoment()) return Type{.kind = std::max(left.kind, right.kind)};
  if (left.IsText() && right.IsText()) {
    const bool has_text = left.kind == Kind::kText || right.kind == Kind::kText;
    return Type{.kind = has_text ? Kind::kText : Kind::kChar};
  }
  return std::nullopt;
}

bool CanCast(const Type& from, const Type& to) {
  if (from.array || to.array)
    return from.array && to.array && CanCast(from.Element(), to.Element());
  // Only these print in SQL as they do here.
  const bool prints_alike = from.IsExact() || from.kind == Kind::kUuid ||
                            from.kind == Kind::kEnum || from.kind == Kind::kBoolean;
  return CommonType(from, to) || (to.IsText() && prints_alike) || (from.IsJson() && to.IsJson()) ||
         (from.IsTimestamp() && to.kind == Kind::kTime) ||
         (from.kind == Kind::kBoolean && to.kind == Kind::kInteger);
}

StatusOr<std::string> Cast(const Type& from, const Type& to, std::string_view value,
                           const SessionRules& session) {
  const bool widens = from.IsInteger() && to.IsInteger() && from.kind < to.kind;
  if (widens || (from.kind == to.kind && to.precision < 0)) return std::string(value);
  if (from.array) {
    std::vector<Value> elements = Elements(from, value);
    for (Value& element : elements) {
      if (!element) continue;
      ASSIGN_OR_RETURN(element, Cast(from.Element(), to.Element(), *element, session));
    }
    return ArrayOf(to, elements);
  }
  if (from.IsNumber() && to.IsNumber()) return CastNumber(from, to, value);
  if (from.Is(Kind::kTimestamptz) && CrossesZones(from, to))
    return MicrosText(to, ToLocalTime(session.zone, MicrosOf(from, value)));
  if (from.IsMoment()) return MicrosText(to, MomentBeside(to, from, value, session.zone));
  if (from.kind == Kind::kBoolean && to.IsInteger()) return value == "true" ? "1" : "0";
  if (from.kind == Kind::kChar) return ParseText(to, KeyText(from.Unlimited(), value));
  return ParseText(to, value);
}

std::optional<Type> ResultType(const Type& left, Arithmetic operation, const Type& right) {
  if (left.IsNumber() && right.IsNumber()) return CommonNumberType(left, right);
  const bool subtracts = operation == Arithmetic::kSubtract;
  if (!subtracts && operation != Arithmetic::kAdd) return std::nullopt;
  if (right.Is(Kind::kInterval) && (left.IsTimestamp() || left.Is(Kind::kInterval)))
    return left.Unlimited();
  if (left.Is(Kind::kDate) && right.Is(Kind::kInterval)) return Type{.kind = Kind::kTimestamp};
  if (left.Is(Kind::kDate) && right.IsInteger()) return left;
  if (subtracts && left.IsMoment() && right.IsMoment()) {
    return Type{.kind =
                    left.IsTimestamp() || right.IsTimestamp() ? Kind::kInterval : Kind::kInteger};
  }
  return std::nullopt;
}

StatusOr<std::string> Combine(const Type& left_type, std::string_view left, Arithmetic operation,
                              const Type& right_type, std::string_view right,
                              const SessionRules& session) {
  const auto result = ResultType(left_type, operation, right_type);
  if (!result) return Invalid("{} and {} cannot be combined", left_type.Name(), right_type.Name());
  if (left_type.IsNumber()) {
    ASSIGN_OR_RETURN(const std::string a, Cast(left_type, *result, left));
    ASSIGN_OR_RETURN(const std::string b, Cast(right_type, *result, right));
    return Calculate(*result, operation, a, b);
  }
  const bool adds = operation == Arithmetic::kAdd;
  if (left_type.IsMoment())
    return CombineMoments(left_type, left, adds, right_type, right, *result, session);
  ASSIGN_OR_RETURN(const Interval a, Interval::Parse(left));
  ASSIGN_OR_RETURN(const Interval b, Interval::Parse(right));
  ASSIGN_OR_RETURN(const Interval sum, a.Plus(adds ? b : -b));
  return sum.Text(-1);
}

std::string Lower(CaseRules rules, std::string_view text) { return MapCase(rules, text, false); }
std::string Upper(CaseRules rules, std::string_view text) { return MapCase(rules, text, true); }

}  // namespace cellsync
