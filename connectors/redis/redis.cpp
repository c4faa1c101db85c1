#include "connectors/redis/redis.h"

#include "core/base/text.h"

namespace cellsync {

std::string InfoField(std::string_view info, std::string_view name) {
  for (const std::string_view line : Split(info, '\n')) {
    if (line.substr(0, line.find(':')) == name)
      return std::string(Trim(line.substr(name.size() + 1)));
  }
  return "";
}

absl::Duration ExecTime(std::string_view info) {
  constexpr std::string_view kMicros = "usec=";
  const std::string figures = InfoField(info, "cmdstat_exec");
  for (const std::string_view figure : Split(figures, ',')) {
    if (figure.starts_with(kMicros))
      return absl::Microseconds(ToNumber(figure.substr(kMicros.size())).value_or(0));
  }
  return absl::ZeroDuration();
}

Status CheckEviction(std::string_view server, std::string_view info) {
  const std::string policy = InfoField(info, "maxmemory_policy");
  if (policy == "noeviction") return OkStatus();
  return Unsafe(
      "{} has maxmemory-policy {}, under which rows would vanish; set it to noeviction, and run "
      "`cellsync replay` if it has evicted any",
      server, policy);
}

}  // namespace cellsync
