#include "core/values/type.h"

#include <fmt/core.h>

#include "core/values/kinds.h"

namespace cellsync {
namespace {

// PostgreSQL packs each type's limits into one integer, most of them after a header's length.
std::optional<Type> WithModifier(Kind kind, int modifier) {
  constexpr int kHeader = 4;
  constexpr int kAllIntervalFields = 0x7FFF;
  Type type{.kind = kind, .precision = modifier};
  if (modifier < 0) return type;
  if (type.IsText()) {
    type.precision = modifier - kHeader;
  } else if (kind == Kind::kNumeric) {
    type.precision = (modifier - kHeader) >> 16;
    type.scale = (((modifier - kHeader) & 0x7FF) ^ 0x400) - 0x400;
  } else if (kind == Kind::kInterval) {
    if (modifier >> 16 != kAllIntervalFields) return std::nullopt;
    type.precision = modifier & 0xFFFF;
  }
  return type;
}

}  // namespace

Type Type::Element() const {
  Type element = *this;
  element.array = false;
  return element;
}

Type Type::Unlimited() const { return {.kind = kind, .array = array, .labels = labels}; }

std::string Type::Name() const {
  std::string name(RulesOf(kind).in_sql);
  if (precision >= 0) {
    name += kind == Kind::kNumeric ? fmt::format("({},{})", precision, scale)
                                   : fmt::format("({})", precision);
  }
  return array ? name + "[]" : name;
}

std::optional<Type> BuiltinType(std::string_view name, int modifier) {
  const std::optional<Kind> kind = KindInCatalog(name);
  return kind ? WithModifier(*kind, modifier) : std::nullopt;
}

}  // namespace cellsync
