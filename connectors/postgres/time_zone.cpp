#include "connectors/postgres/time_zone.h"

#include <re2/re2.h>

#include "core/base/text.h"

namespace cellsync {

std::optional<absl::TimeZone> LoadPostgresZone(const std::string& name) {
  if (name.empty() || name == "UTC" || name == "Etc/UTC" || name == "GMT")
    return absl::UTCTimeZone();
  // POSIX's spelling of a fixed offset, which counts westwards: `SET timezone = 9` gives <+09>-09.
  static const RE2 kFixed(R"((?:<[^>]*>|[A-Za-z]*)([+-]?)(\d\d?)(?::(\d\d))?(?::(\d\d))?)");
  std::string sign, hours, minutes, seconds;
  if (RE2::FullMatch(name, kFixed, &sign, &hours, &minutes, &seconds)) {
    const auto number = [](const std::string& digits) { return ToNumber<int>(digits).value_or(0); };
    const int west = (number(hours) * 3600) + (number(minutes) * 60) + number(seconds);
    if (west > 24 * 3600) return std::nullopt;
    return absl::FixedTimeZone(sign == "-" ? west : -west);
  }
  // That would be this host's zone, and not the server's.
  absl::TimeZone zone;
  if (name == "localtime" || !absl::LoadTimeZone(name, &zone)) return std::nullopt;
  return zone;
}

}  // namespace cellsync
