#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/errors.h"
#include "core/values/datetime.h"

namespace cellsync {

// PostgreSQL's interval. Its fields are wider here, so that Text() is the one place for overflow.
struct Interval {
  absl::int128 months = 0;
  absl::int128 days = 0;
  Micros micros = 0;

  // Reads "1 year 2 mons 3 days 04:05:06" and "P1Y2M3DT4H5M6S".
  static StatusOr<Interval> Parse(std::string_view text);
  // One spelling for all intervals that compare as equal.
  static Interval OfLength(Micros length);

  StatusOr<std::string> Text(int precision) const;
  // What intervals are compared by: a month is 30 days.
  Micros Length() const { return ((months * 30 + days) * kMicrosPerDay) + micros; }
  Micros After(Micros moment) const;

  Interval operator-() const { return {.months = -months, .days = -days, .micros = -micros}; }
  Interval operator+(const Interval& other) const {
    return {.months = months + other.months,
            .days = days + other.days,
            .micros = micros + other.micros};
  }
};

}  // namespace cellsync
