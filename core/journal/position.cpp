#include "core/journal/position.h"

#include <fmt/core.h>

#include "core/base/text.h"

namespace cellsync {

std::string Position::Text() const {
  const std::string whole =
      fmt::format("{}/{}/{}/{}/{}/{}", offset, installation, epoch, claim, number, entry);
  return parts == 0 ? whole : fmt::format("{}/{}/{}", whole, parts, entered);
}

std::optional<Position> Position::Parse(std::string_view text) {
  constexpr size_t kWholeFields = 6;
  const std::vector<std::string_view> fields = Split(text, '/');
  const bool is_partway = fields.size() == kWholeFields + 2;
  if (fields.size() != kWholeFields && !is_partway) return std::nullopt;
  auto field = fields.begin();
  const auto read = [&field]<typename Number>(Number& target) {
    const auto number = ToNumber<Number>(*field++);
    target = number.value_or(0);
    return number.has_value();
  };
  Position position;
  const bool has_whole = read(position.offset) && read(position.installation) &&
                         read(position.epoch) && read(position.claim) && read(position.number) &&
                         read(position.entry);
  if (!has_whole) return std::nullopt;
  if (is_partway && !(read(position.parts) && read(position.entered))) return std::nullopt;
  return position;
}

}  // namespace cellsync
