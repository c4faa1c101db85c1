// Dates, times of day and timestamps. Everything is in UTC, unless a zone is given.
#pragma once

#include <absl/numeric/int128.h>
#include <absl/time/time.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/errors.h"
#include "core/values/type.h"

namespace cellsync {

constexpr int64_t kMicrosPerSecond = 1'000'000;
constexpr int64_t kMicrosPerMinute = 60 * kMicrosPerSecond;
constexpr int64_t kMicrosPerHour = 60 * kMicrosPerMinute;
constexpr int64_t kMicrosPerDay = 24 * kMicrosPerHour;

// Since 1970, or since midnight for a time of day. The last date is past 64 bits of them.
using Micros = absl::int128;

constexpr Micros kInfiniteMicros = absl::MakeInt128(int64_t{1} << 40, 0);
bool IsInfinite(Micros micros);

// What the zone's clocks show at an instant, and the instant at which they show a time.
Micros ToLocalTime(absl::TimeZone zone, Micros instant);
Micros FromLocalTime(absl::TimeZone zone, Micros local);

// Reads ISO 8601, without rounding to the type's precision.
StatusOr<Micros> ParseMicros(const Type& type, std::string_view text);

// The value of `type` at that instant: its day, its time of day, or all of it.
StatusOr<std::string> MicrosText(const Type& type, Micros micros);

bool IsInRangeOfTimestamps(Micros micros);
// Keeps the day of the month where the new month has it, and takes its last day otherwise.
Micros AddMonths(Micros micros, int64_t months);

// To `precision` digits after the seconds; halves go away from zero.
Micros RoundMicros(Micros micros, int precision);

// ".5" as 500000.
int64_t FractionMicros(std::string_view fraction);

// "03:30:25.5", for a span that is not negative.
std::string ClockText(uint64_t micros);

}  // namespace cellsync
