#include "core/journal/position.h"

#include <fmt/core.h>

#include <array>

#include "core/base/text.h"

namespace cellsync {

std::string Position::Text() const {
  return fmt::format("{}/{}/{}/{}/{}/{}", offset, installation, epoch, claim, number, entry);
}

std::optional<Position> Position::Parse(std::string_view text) {
  const auto parts = Split(text, '/');
  Position position;
  const std::array fields = {&position.installation, &position.epoch, &position.claim,
                             &position.number, &position.entry};
  const auto offset = ToNumber(parts[0]);
  if (!offset || parts.size() != fields.size() + 1) return std::nullopt;
  position.offset = *offset;
  for (size_t i = 0; i < fields.size(); ++i) {
    const auto number = ToNumber<uint64_t>(parts[i + 1]);
    if (!number) return std::nullopt;
    *fields.at(i) = *number;
  }
  return position;
}

}  // namespace cellsync
