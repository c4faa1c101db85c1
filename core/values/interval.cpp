#include "core/values/interval.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <cmath>
#include <limits>
#include <optional>

#include "core/base/text.h"
#include "core/values/sqlstate.h"

namespace cellsync {
namespace {

enum Unit : uint8_t { kYear, kMonth, kWeek, kDay, kHour, kMinute, kSecond, kMilli, kMicro, kUnits };

constexpr std::array<std::string_view, kUnits> kSpellings = {
    "y yr yrs year years",
    "mon mons month months",
    "w week weeks",
    "d day days",
    "h hr hrs hour hours",
    "m min mins minute minutes",
    "s sec secs second seconds",
    "ms msec msecs millisecond milliseconds",
    "us usec usecs microsecond microseconds"};

Status OutOfRange(std::string_view type) {
  return WithSqlstate(sqlstate::kTimeOutOfRange, Invalid("out of range for {}", type));
}

template <typename Narrow>
bool Fits(absl::int128 number) {
  return number >= std::numeric_limits<Narrow>::min() &&
         number <= std::numeric_limits<Narrow>::max();
}

// Adds up quantities; a fraction spills into the smaller fields, as it does in PostgreSQL.
class Builder {
 public:
  // PostgreSQL reads an ISO quantity as one double, and any other as its two parts.
  bool Add(Unit unit, const std::string& quantity, bool iso) {
    const bool minus = quantity.starts_with('-');
    const size_t start = quantity.find_first_not_of("+-");
    const size_t point = std::min(quantity.find('.'), quantity.size());
    const auto size = ToNumber(quantity.substr(start, point - start));
    if (!size || !Use(unit)) return false;
    const absl::int128 whole = minus ? -*size : *size;
    const double digits = ToNumber<double>(quantity.substr(iso ? start : point)).value_or(0);
    const double fraction = (iso ? digits - static_cast<double>(*size) : digits) * (minus ? -1 : 1);
    if (unit == kSecond && fraction != 0 && !(Use(kMilli) && Use(kMicro))) return false;
    AddQuantity(unit, whole, fraction);
    return InRange();
  }

  bool AddClock(const std::string& text) {
    static const RE2 kClock(R"(([+-]?)(\d{1,10}):([0-5]\d)(?::([0-5]\d|60)(\.\d{1,18})?)?)");
    std::string sign, second, fraction;
    int64_t hour = 0;
    int64_t minute = 0;
    if (!RE2::FullMatch(text, kClock, &sign, &hour, &minute, &second, &fraction)) return false;
    const Micros size = (Micros(hour) * kMicrosPerHour) + (minute * kMicrosPerMinute) +
                        (ToNumber(second).value_or(0) * kMicrosPerSecond) +
                        FractionMicros(fraction);
    sum_.micros += sign == "-" ? -size : size;
    return std::ranges::all_of(std::array{kHour, kMinute, kSecond, kMilli, kMicro},
                               [&](Unit unit) { return Use(unit); });
  }

  std::optional<Interval> Sum() const { return used_.any() ? std::optional(sum_) : std::nullopt; }

 private:
  bool Use(Unit unit) {
    const bool fresh = !used_.test(unit);
    used_.set(unit);
    return fresh;
  }

  bool InRange() const {
    return Fits<int32_t>(sum_.months) && Fits<int32_t>(sum_.days) && Fits<int64_t>(sum_.micros);
  }

  void AddQuantity(Unit unit, absl::int128 whole, double fraction) {
    constexpr std::array<int64_t, 5> kMicrosPer = {kMicrosPerHour, kMicrosPerMinute,
                                                   kMicrosPerSecond, 1000, 1};
    if (unit == kYear) {
      sum_.months += whole * 12 + std::llrint(fraction * 12);
    } else if (unit == kMonth) {
      sum_.months += whole;
      SpillDays(fraction * 30);
    } else if (unit <= kDay) {
      const int days = unit == kWeek ? 7 : 1;
      sum_.days += whole * days;
      SpillDays(fraction * days);
    } else {
      const int64_t scale = kMicrosPer.at(unit - kHour);
      sum_.micros += whole * scale;
      SpillMicros(fraction * static_cast<double>(scale));
    }
  }

  void SpillDays(double days) {
    sum_.days += static_cast<int64_t>(days);
    SpillMicros((days - std::trunc(days)) * static_cast<double>(kMicrosPerDay));
  }

  void SpillMicros(double micros) {
    sum_.micros += static_cast<int64_t>(micros) + std::llrint(micros - std::trunc(micros));
  }

  Interval sum_;
  std::bitset<kUnits> used_;
};

std::optional<Interval> ParseIso(const std::string& text) {
  static const RE2 kIso(
      fmt::format("P(?:{0}Y)?(?:{0}M)?(?:{0}W)?(?:{0}D)?(?:T(?:{0}H)?(?:{0}M)?(?:{0}S)?)?",
                  R"((-?\d{1,15}(?:\.\d{1,18})?))"));
  std::array<std::string, kSecond + 1> parts;
  if (!RE2::FullMatch(text, kIso, &parts[kYear], &parts[kMonth], &parts[kWeek], &parts[kDay],
                      &parts[kHour], &parts[kMinute], &parts[kSecond])) {
    return std::nullopt;
  }
  Builder builder;
  for (size_t unit = 0; unit < parts.size(); ++unit) {
    if (!parts.at(unit).empty() && !builder.Add(static_cast<Unit>(unit), parts.at(unit), true))
      return std::nullopt;
  }
  return builder.Sum();
}

Unit UnitNamed(std::string_view name) {
  const auto* found = std::ranges::find_if(kSpellings, [&](std::string_view spellings) {
    return std::ranges::count(Split(spellings, ' '), name) > 0;
  });
  return static_cast<Unit>(found - kSpellings.begin());
}

std::optional<Interval> ParseWords(std::string text) {
  static const RE2 kQuantity(R"(([+-]?\d+(?:\.\d{1,18})?) *([a-z]+)(?: +|$))");
  static const RE2 kSeconds(R"([+-]?\d+(?:\.\d{1,18})?)");
  if (text == "infinity" || text == "+infinity") return Interval{.infinite = 1};
  if (text == "-infinity") return Interval{.infinite = -1};
  if (RE2::FullMatch(text, kSeconds)) text += "s";
  if (text.starts_with("@ ")) text.erase(0, 2);
  const bool ago = text.ends_with(" ago");
  if (ago) text.resize(text.size() - 4);

  Builder builder;
  re2::StringPiece rest(text);
  for (std::string quantity, name; RE2::Consume(&rest, kQuantity, &quantity, &name);) {
    const Unit unit = UnitNamed(name);
    if (unit == kUnits || !builder.Add(unit, quantity, false)) return std::nullopt;
  }
  if (!rest.empty() && !builder.AddClock({rest.data(), rest.size()})) return std::nullopt;
  const auto sum = builder.Sum();
  return ago && sum ? -*sum : sum;
}

}  // namespace

StatusOr<Interval> Interval::Parse(std::string_view text) {
  const auto read = [](std::string_view spelling) {
    return spelling.starts_with('P') ? ParseIso(std::string(spelling))
                                     : ParseWords(AsciiLower(Trim(spelling)));
  };
  if (const auto interval = read(text)) return *interval;
  return WithSqlstate(
      read(WithSmallNumbers(text)) ? sqlstate::kIntervalOutOfRange : sqlstate::kTimeSyntax,
      Invalid("{} is not a valid interval", Quoted(text)));
}

Interval Interval::OfLength(Micros length) {
  if (IsInfinite(length)) return {.infinite = length > 0 ? 1 : -1};
  const absl::int128 days = length / kMicrosPerDay;
  return {.months = days / 30, .days = days % 30, .micros = length % kMicrosPerDay};
}

StatusOr<std::string> Interval::Text(int precision) const {
  if (infinite != 0) return infinite > 0 ? "infinity" : "-infinity";
  const Micros time = RoundMicros(micros, precision);
  if (!Fits<int32_t>(months) || !Fits<int32_t>(days) || !Fits<int64_t>(time)) {
    return OutOfRange("interval");
  }
  std::string text;
  bool after_negative = false;
  const auto add = [&](absl::int128 wide, std::string_view unit) {
    const auto count = static_cast<int64_t>(wide);
    if (count == 0) return;
    text += fmt::format("{}{} {}{} ", after_negative && count > 0 ? "+" : "", count, unit,
                        count == 1 ? "" : "s");
    after_negative = count < 0;
  };
  add(months / 12, "year");
  add(months % 12, "mon");
  add(days, "day");
  if (time == 0 && !text.empty()) return std::string(Trim(text));
  if (time < 0 || after_negative) text += time < 0 ? '-' : '+';
  return text + ClockText(static_cast<uint64_t>(time < 0 ? -time : time));
}

Micros Interval::Length() const {
  if (infinite != 0) return infinite * kInfiniteMicros;
  return ((months * 30 + days) * kMicrosPerDay) + micros;
}

StatusOr<Micros> Interval::After(Micros moment, absl::TimeZone zone) const {
  if (infinite != 0 && moment == -Length()) return OutOfRange("a timestamp");
  if (infinite != 0) return Length();
  if (IsInfinite(moment)) return moment;
  if (months != 0)
    moment =
        FromLocalTime(zone, AddMonths(ToLocalTime(zone, moment), static_cast<int64_t>(months)));
  // PostgreSQL tests the range after each part.
  if (months != 0 && !IsInRangeOfTimestamps(moment)) return OutOfRange("a timestamp");
  if (days != 0) moment = FromLocalTime(zone, ToLocalTime(zone, moment) + (days * kMicrosPerDay));
  if (days != 0 && micros != 0 && !IsInRangeOfTimestamps(moment)) return OutOfRange("a timestamp");
  return moment + micros;
}

StatusOr<Interval> Interval::Plus(const Interval& other) const {
  if (infinite * other.infinite < 0) return OutOfRange("interval");
  return Interval{.months = months + other.months,
                  .days = days + other.days,
                  .micros = micros + other.micros,
                  .infinite = infinite != 0 ? infinite : other.infinite};
}

}  // namespace cellsync
