#include "core/base/duration.h"

#include "core/base/text.h"

namespace cellsync {

StatusOr<absl::Duration> ParseDuration(std::string_view text) {
  // Abseil's units stop at hours.
  const bool in_days = text.ends_with('d');
  const std::string spelt =
      in_days ? std::string(text.substr(0, text.size() - 1)) + "h" : std::string(text);
  absl::Duration duration;
  if (!absl::ParseDuration(spelt, &duration) || duration < absl::ZeroDuration() ||
      duration > absl::Hours(1'000'000) ||
      (in_days && !ToNumber<double>(text.substr(0, text.size() - 1)))) {
    return Invalid(R"(must be a length of time, such as "250ms", "90s", "1h30m" or "30d")");
  }
  return in_days ? duration * 24 : duration;
}

}  // namespace cellsync
