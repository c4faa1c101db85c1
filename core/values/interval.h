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
  int infinite = 0;  // Its sign, if it is infinite. The other fields then mean nothing.

  // Reads "1 year 2 mons 3 days 04:05:06" and "P1Y2M3DT4H5M6S".
  static StatusOr<Interval> Parse(std::string_view text);
  // One spelling for all intervals that compare as equal.
  static Interval OfLength(Micros length);

  StatusOr<std::string> Text(int precision) const;
  // What intervals are compared by: a month is 30 days.
  Micros Length() const;
  // Months and days go by the zone's clocks.
  StatusOr<Micros> After(Micros moment, absl::TimeZone zone) const;

  Interval operator-() const {
    return {.months = -months, .days = -days, .micros = -micros, .infinite = -infinite};
  }
  StatusOr<Interval> Plus(const Interval& other) const;
};

}  // namespace cellsync
