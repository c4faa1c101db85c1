#include "core/values/datetime.h"

#include <absl/time/civil_time.h>
#include <re2/re2.h>

#include <cmath>
#include <optional>

#include "core/base/text.h"
#include "core/values/sqlstate.h"

namespace cellsync {
namespace {

constexpr absl::CivilDay kUnixEpoch(1970, 1, 1);

Micros StartOf(absl::CivilDay day) { return Micros(day - kUnixEpoch) * kMicrosPerDay; }

Micros TimeOfDay(Micros micros) {
  return ((micros % kMicrosPerDay) + kMicrosPerDay) % kMicrosPerDay;
}

absl::CivilDay DayOf(Micros micros) {
  return kUnixEpoch + static_cast<int64_t>((micros - TimeOfDay(micros)) / kMicrosPerDay);
}

int64_t Field(const std::string& digits) { return ToNumber(digits).value_or(0); }

int64_t WholeSeconds(Micros micros) {
  const Micros fraction = TimeOfDay(micros) % kMicrosPerSecond;
  return static_cast<int64_t>((micros - fraction) / kMicrosPerSecond);
}

// A time of day and its zone's distance from UTC.
struct Clock {
  int64_t micros = 0;
  int64_t zone = 0;
};

std::optional<Clock> ParseClock(std::string text) {
  // ISO 8601's basic format has no separators.
  static const RE2 kBasicSeconds(R"(^(\d\d)(\d\d)(\d\d)($|[^\d:]))");
  static const RE2 kBasicMinutes(R"(^(\d\d)(\d\d)($|[^\d:.]))");
  if (text.find(':') > 2 && !RE2::Replace(&text, kBasicSeconds, R"(\1:\2:\3\4)"))
    RE2::Replace(&text, kBasicMinutes, R"(\1:\2\3)");
  static const RE2 kClock(
      R"((\d\d?):(\d\d)(?::(\d\d)(\.\d{1,18})?)? ?(?:z|utc|gmt|([+-])(\d\d)(?:(\d\d)|:(\d\d)(?::(\d\d))?)?)?)");
  std::string hour, minute, second, fraction, sign, zone_hour, packed_minute, zone_minute,
      zone_second;
  if (!RE2::FullMatch(text, kClock, &hour, &minute, &second, &fraction, &sign, &zone_hour,
                      &packed_minute, &zone_minute, &zone_second)) {
    return std::nullopt;
  }
  zone_minute += packed_minute;
  const int64_t micros = (Field(hour) * kMicrosPerHour) + (Field(minute) * kMicrosPerMinute) +
                         (Field(second) * kMicrosPerSecond) + FractionMicros(fraction);
  const int64_t zone = (Field(zone_hour) * kMicrosPerHour) +
                       (Field(zone_minute) * kMicrosPerMinute) +
                       (Field(zone_second) * kMicrosPerSecond);
  if (Field(minute) > 59 || Field(second) > 60 || micros > kMicrosPerDay || Field(zone_hour) > 15 ||
      Field(zone_minute) > 59 || Field(zone_second) > 59) {
    return std::nullopt;
  }
  return Clock{.micros = micros, .zone = sign == "-" ? -zone : zone};
}

std::optional<Micros> ParseMoment(Kind kind, std::string text) {
  if (text == "infinity") return kInfiniteMicros;
  if (text == "-infinity") return -kInfiniteMicros;
  if (text == "epoch") return 0;
  static const RE2 kBasicDate(R"(^(\d{4})(\d\d)(\d\d)($|[t ]))");
  if (text.find('-') > 7) RE2::Replace(&text, kBasicDate, R"(\1-\2-\3\4)");
  static const RE2 kDate(R"((\d{4,7})-(\d\d?)-(\d\d?)(?:[t ](\d.*?))?( bc)?)");
  int64_t year = 0;
  int month = 0;
  int day = 0;
  std::string clock_text;
  std::string era;
  if (!RE2::FullMatch(text, kDate, &year, &month, &day, &clock_text, &era)) return std::nullopt;
  const absl::CivilDay date(era.empty() ? year : 1 - year, month, day);
  const auto clock = clock_text.empty() ? Clock() : ParseClock(clock_text);
  if (year == 0 || date.month() != month || date.day() != day || !clock) return std::nullopt;
  if (kind == Kind::kDate) return StartOf(date);
  // As in PostgreSQL, a type without a zone ignores one.
  return StartOf(date) + clock->micros - (kind == Kind::kTimestamptz ? clock->zone : 0);
}

}  // namespace

bool IsInfinite(Micros micros) { return micros == kInfiniteMicros || micros == -kInfiniteMicros; }

Micros ToLocalTime(absl::TimeZone zone, Micros instant) {
  if (IsInfinite(instant)) return instant;
  return instant +
         (Micros(zone.At(absl::FromUnixSeconds(WholeSeconds(instant))).offset) * kMicrosPerSecond);
}

// PostgreSQL reads a time that the clocks skip or repeat as the later of its two instants.
Micros FromLocalTime(absl::TimeZone zone, Micros local) {
  if (IsInfinite(local)) return local;
  const int64_t seconds = WholeSeconds(local);
  const absl::TimeZone::TimeInfo found = zone.At(absl::CivilSecond(kUnixEpoch) + seconds);
  return local + (Micros(absl::ToUnixSeconds(std::max(found.pre, found.post)) - seconds) *
                  kMicrosPerSecond);
}

StatusOr<Micros> ParseMicros(const Type& type, std::string_view text) {
  const std::string lower = AsciiLower(Trim(text));
  if (type.kind == Kind::kTime) {
    if (const auto clock = ParseClock(lower)) return clock->micros;
  } else if (const auto micros = ParseMoment(type.kind, lower)) {
    return *micros;
  }
  static const RE2 kWellFormed(R"((\d{8}|\d{4,}-\d+-\d+)([t ]\d+:\d+.*| bc)?|\d+:\d+(:[\d.]+)?)");
  const bool is_time = lower.find(':') <= 2;
  const bool is_out_of_range =
      is_time == (type.kind == Kind::kTime) && RE2::FullMatch(lower, kWellFormed);
  return WithSqlstate(is_out_of_range ? sqlstate::kTimeOutOfRange : sqlstate::kTimeSyntax,
                      Invalid("{} is not a valid {} in ISO 8601", Quoted(text), type.Name()));
}

StatusOr<std::string> MicrosText(const Type& type, Micros micros) {
  if (type.kind == Kind::kTime) {
    if (IsInfinite(micros)) return Invalid("infinity has no time of day");
    const Micros time = micros == kMicrosPerDay ? micros : TimeOfDay(micros);
    return ClockText(static_cast<uint64_t>(RoundMicros(time, type.precision)));
  }
  if (IsInfinite(micros)) return micros > 0 ? "infinity" : "-infinity";
  const bool is_date = type.kind == Kind::kDate;
  // PostgreSQL rounds away from its own epoch.
  const Micros epoch = StartOf(absl::CivilDay(2000, 1, 1));
  const Micros rounded = is_date ? micros : epoch + RoundMicros(micros - epoch, type.precision);
  if (micros < StartOf(absl::CivilDay(-4713, 11, 24)) ||
      rounded >= StartOf(absl::CivilDay(is_date ? 5874898 : 294277, 1, 1))) {
    return WithSqlstate(sqlstate::kTimeOutOfRange, Invalid("out of range for {}", type.Name()));
  }
  const absl::CivilDay day = DayOf(rounded);
  const bool before_christ = day.year() < 1;
  std::string text = fmt::format("{:04}-{:02}-{:02}", before_christ ? 1 - day.year() : day.year(),
                                 day.month(), day.day());
  if (!is_date) text += "T" + ClockText(static_cast<uint64_t>(TimeOfDay(rounded)));
  if (type.kind == Kind::kTimestamptz) text += "+00:00";
  if (before_christ) text += " BC";
  return text;
}

bool IsInRangeOfTimestamps(Micros micros) {
  return micros >= StartOf(absl::CivilDay(-4713, 11, 24)) &&
         micros < StartOf(absl::CivilDay(294277, 1, 1));
}

Micros AddMonths(Micros micros, int64_t months) {
  const absl::CivilDay day = DayOf(micros);
  const absl::CivilMonth month = absl::CivilMonth(day) + months;
  const absl::CivilDay moved =
      std::min(absl::CivilDay(month) + (day.day() - 1), absl::CivilDay(month + 1) - 1);
  return StartOf(moved) + TimeOfDay(micros);
}

Micros RoundMicros(Micros micros, int precision) {
  if (precision < 0) return micros;
  int64_t unit = 1;
  for (int digits = precision; digits < 6; ++digits) unit *= 10;
  return (micros + (micros < 0 ? -unit : unit) / 2) / unit * unit;
}

int64_t FractionMicros(std::string_view fraction) {
  return std::llrint(ToNumber<double>(fraction).value_or(0) * kMicrosPerSecond);
}

std::string ClockText(uint64_t micros) {
  const uint64_t seconds = micros / kMicrosPerSecond;
  std::string text =
      fmt::format("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
  if (const uint64_t fraction = micros % kMicrosPerSecond; fraction != 0) {
    text += fmt::format(".{:06}", fraction);
    text.erase(text.find_last_not_of('0') + 1);
  }
  return text;
}

}  // namespace cellsync
