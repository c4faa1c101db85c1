#include <absl/time/civil_time.h>

#include <array>
#include <cmath>

#include "core/sql/functions.h"
#include "core/values/decimal.h"
#include "core/values/interval.h"
#include "core/values/kinds.h"

namespace cellsync {
namespace {

using Op = Expression::Op;
using Compiled = StatusOr<Expression>;
using enum Kind;

constexpr absl::CivilSecond kUnixEpoch(1970, 1, 1);
// About 250 years: a double holds that many microseconds exactly.
constexpr int64_t kMostExactMicros = int64_t{1} << 53U;

Compiled AsNow(Expression /*call*/) { return Operation(Op::kNow, {.kind = kTimestamptz}, {}); }

Compiled AsCastInUtc(Expression call) {
  const std::string zone = AsciiLower(call.operands[0].constant.value_or(""));
  Expression& moment = call.operands[1];
  if (zone != "utc" || !moment.type.IsTimestamp()) return Unsupported(call);
  const Kind other = moment.type.kind == kTimestamp ? kTimestamptz : kTimestamp;
  return Operation(Op::kCastInUtc, {.kind = other}, {std::move(moment)});
}

template <Kind kResult>
Compiled OnField(Expression call) {
  const Type& type = call.operands[1].type;
  if (!call.operands[0].type.Is(kText) || !(type.IsMoment() || type.Is(kInterval)))
    return Unsupported(call);
  return Giving({.kind = kResult}, std::move(call));
}

Compiled OnTimestamp(Expression call) {
  if (call.operands[1].untyped) return Unsupported(call);
  if (call.operands[1].type.Is(kTimestamp))
    return Typed<kTimestamp, kText, kTimestamp>(std::move(call));
  return Typed<kTimestamptz, kText, kTimestamptz>(std::move(call));
}

template <size_t kPlace>
Compiled OnIntervalAndNumber(Expression call) {
  if (!call.operands[kPlace].type.Is(kInterval)) return Unsupported(call);
  if (kPlace == 1) std::swap(call.operands[0], call.operands[1]);
  return Typed<kInterval, kInterval, kDouble>(std::move(call));
}

// An argument that is a date or a timestamp, as the session's clocks show it.
struct LocalTime {
  Micros instant;
  Micros local;
  absl::CivilSecond civil;
};

std::optional<LocalTime> LocalTimeOf(const Call& call, size_t i) {
  const Micros instant = MicrosOf(call.TypeOf(i), call[i]);
  if (instant > kMostExactMicros || instant < -kMostExactMicros) return std::nullopt;
  const Micros local =
      call.TypeOf(i).Is(kTimestamptz) ? ToLocalTime(call.session.zone, instant) : instant;
  const absl::Time as_if_utc = absl::FromUnixMicros(static_cast<int64_t>(local));
  return LocalTime{.instant = instant,
                   .local = local,
                   .civil = absl::ToCivilSecond(as_if_utc, absl::UTCTimeZone())};
}

std::optional<int64_t> FieldOf(const absl::CivilSecond& time, std::string_view field,
                               bool has_clock) {
  const int64_t weekday = 1 + static_cast<int64_t>(absl::GetWeekday(time));
  if (field == "year") return time.year();
  if (field == "month") return time.month();
  if (field == "day") return time.day();
  if (field == "doy") return absl::GetYearDay(time);
  if (field == "isodow") return weekday;
  if (field == "dow") return weekday % 7;
  if (field == "hour" && has_clock) return time.hour();
  if (field == "minute" && has_clock) return time.minute();
  return std::nullopt;
}

StatusOr<Value> Seconds(const Call& call, Micros micros) {
  if (micros > kMostExactMicros || micros < -kMostExactMicros) return LeftToPostgres(call);
  if (call.node.type.IsFloat()) return DoubleValue(static_cast<double>(micros) / kMicrosPerSecond);
  if (call.TypeOf(1).Is(kDate))
    return std::to_string(static_cast<int64_t>(micros / kMicrosPerSecond));
  return Decimal::Respell(fmt::format("{}e-6", static_cast<int64_t>(micros)));
}

StatusOr<Value> FieldOfInterval(const Call& call, std::string_view field) {
  ASSIGN_OR_RETURN(const Interval interval, Interval::Parse(call[1]));
  if (interval.infinite != 0 || interval.months != 0) return LeftToPostgres(call);
  const auto micros = static_cast<int64_t>(interval.micros);
  if (field == "day") return std::to_string(static_cast<int64_t>(interval.days));
  if (field == "hour") return std::to_string(micros / kMicrosPerHour);
  if (field == "minute") return std::to_string(micros % kMicrosPerHour / kMicrosPerMinute);
  if (field != "epoch") return LeftToPostgres(call);
  if (!call.node.type.IsFloat()) return Seconds(call, interval.Length());
  return DoubleValue((static_cast<double>(micros) / kMicrosPerSecond) +
                     (static_cast<double>(interval.days) * 86400));
}

StatusOr<Value> Extract(const Call& call) {
  const std::string field = AsciiLower(call[0]);
  if (call.TypeOf(1).Is(kInterval)) return FieldOfInterval(call, field);
  const std::optional<LocalTime> time = LocalTimeOf(call, 1);
  if (!time) return LeftToPostgres(call);
  if (field == "epoch") return Seconds(call, time->instant);
  const std::optional<int64_t> number = FieldOf(time->civil, field, !call.TypeOf(1).Is(kDate));
  return number ? StatusOr<Value>(std::to_string(*number)) : LeftToPostgres(call);
}

std::optional<absl::CivilSecond> StartOf(const absl::CivilSecond& time, std::string_view unit) {
  if (unit == "second") return time;
  if (unit == "minute") return absl::CivilMinute(time);
  if (unit == "hour") return absl::CivilHour(time);
  if (unit == "day") return absl::CivilDay(time);
  if (unit == "week") return absl::PrevWeekday(absl::CivilDay(time) + 1, absl::Weekday::monday);
  if (unit == "month") return absl::CivilMonth(time);
  if (unit == "year") return absl::CivilYear(time);
  return std::nullopt;
}

// Below a day, the result keeps the zone's offset.
StatusOr<Value> Truncate(const Call& call) {
  const std::string unit = AsciiLower(call[0]);
  const std::optional<LocalTime> time = LocalTimeOf(call, 1);
  if (!time) return LeftToPostgres(call);
  const std::optional<absl::CivilSecond> start = StartOf(time->civil, unit);
  if (!start) return LeftToPostgres(call);
  const Micros local = Micros(*start - kUnixEpoch) * kMicrosPerSecond;
  const bool keeps_offset =
      call.node.type.Is(kTimestamp) || unit == "second" || unit == "minute" || unit == "hour";
  return MicrosText(call.node.type, keeps_offset ? local + time->instant - time->local
                                                 : FromLocalTime(call.session.zone, local));
}

// A fraction of a month or a day would spill into the next field.
template <bool kDivides>
StatusOr<Value> Scale(const Call& call) {
  ASSIGN_OR_RETURN(const Interval interval, Interval::Parse(call[0]));
  const double number = ToDouble(call.TypeOf(1), call[1]);
  const auto micros = static_cast<double>(interval.micros);
  const double scaled = std::nearbyint(kDivides ? micros / number : micros * number);
  const bool is_whole = !kDivides && number == std::trunc(number) && std::abs(number) < INT32_MAX;
  const bool is_exact = is_whole || (interval.months == 0 && interval.days == 0);
  const bool is_in_range =
      std::isfinite(number) && std::abs(scaled) < static_cast<double>(kMostExactMicros);
  if (interval.infinite != 0 || !is_exact || !is_in_range) return LeftToPostgres(call);
  const int64_t factor = is_whole ? static_cast<int64_t>(number) : 0;
  return Interval{.months = interval.months * factor,
                  .days = interval.days * factor,
                  .micros = static_cast<int64_t>(scaled)}
      .Text(-1);
}

StatusOr<Value> MakeInterval(const Call& call) {
  enum Part : uint8_t { kYears, kMonths, kWeeks, kDays, kHours, kMinutes, kSeconds };
  const double seconds = ToDouble(call.TypeOf(kSeconds), call[kSeconds]);
  const bool is_small = std::abs(seconds) < 1e9 && std::abs(call.Integer(kYears)) < 1'000'000 &&
                        std::abs(call.Integer(kWeeks)) < 1'000'000;
  if (!is_small) return LeftToPostgres(call);
  const Interval interval{.months = (call.Integer(kYears) * 12) + call.Integer(kMonths),
                          .days = (call.Integer(kWeeks) * 7) + call.Integer(kDays),
                          .micros = (Micros(call.Integer(kHours)) * kMicrosPerHour) +
                                    (call.Integer(kMinutes) * kMicrosPerMinute) +
                                    std::llrint(seconds * kMicrosPerSecond)};
  auto text = interval.Text(-1);
  return text.ok() ? StatusOr<Value>(*std::move(text)) : LeftToPostgres(call);
}

StatusOr<Value> ToTimestamp(const Call& call) {
  const std::optional<int64_t> seconds = ToNumber(call[0]);
  if (!seconds || *seconds < 0 || *seconds > kMostExactMicros / kMicrosPerSecond)
    return LeftToPostgres(call);
  return MicrosText(call.node.type, Micros(*seconds) * kMicrosPerSecond);
}

constexpr auto kTimeFunctions = std::to_array<Function>({
    {"*", 2, OnIntervalAndNumber<0>, Scale<false>},
    {"*", 2, OnIntervalAndNumber<1>, Scale<false>},
    {"/", 2, OnIntervalAndNumber<0>, Scale<true>},
    {"clock_timestamp", 0, AsNow},
    {"date_part", 2, OnField<kDouble>, Extract, Function::kUsesZone},
    {"date_trunc", 2, OnTimestamp, Truncate, Function::kUsesZone},
    {"extract", 2, OnField<kNumeric>, Extract, Function::kUsesZone},
    {"make_interval", 7,
     Typed<kInterval, kInteger, kInteger, kInteger, kInteger, kInteger, kInteger, kDouble>,
     MakeInterval},
    {"now", 0, AsNow},
    {"statement_timestamp", 0, AsNow},
    {"timezone", 2, AsCastInUtc},
    {"to_timestamp", 1, Typed<kTimestamptz, kDouble>, ToTimestamp},
    {"transaction_timestamp", 0, AsNow},
});

}  // namespace

std::span<const Function> FunctionsOfTimes() { return kTimeFunctions; }

}  // namespace cellsync
