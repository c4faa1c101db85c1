#include "core/values/type.h"

#include <fmt/core.h>

#include <array>

namespace cellsync {
namespace {

struct Names {
  std::string_view in_catalog;
  std::string_view in_sql;
};

// In the order of Kind.
constexpr auto kNames = std::to_array<Names>({
    {"int2", "smallint"},
    {"int4", "integer"},
    {"int8", "bigint"},
    {"numeric", "numeric"},
    {"float4", "real"},
    {"float8", "double precision"},
    {"bool", "boolean"},
    {"text", "text"},
    {"varchar", "varchar"},
    {"bpchar", "char"},
    {"uuid", "uuid"},
    {"bytea", "bytea"},
    {"date", "date"},
    {"time", "time"},
    {"timestamp", "timestamp"},
    {"timestamptz", "timestamptz"},
    {"interval", "interval"},
    {"inet", "inet"},
    {"json", "json"},
    {"jsonb", "jsonb"},
    {"", "enum"},
});
static_assert(kNames.size() == static_cast<size_t>(Kind::kEnum) + 1);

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
  std::string name(kNames.at(static_cast<size_t>(kind)).in_sql);
  if (precision >= 0) {
    name += kind == Kind::kNumeric ? fmt::format("({},{})", precision, scale)
                                   : fmt::format("({})", precision);
  }
  return array ? name + "[]" : name;
}

std::optional<Type> BuiltinType(std::string_view name, int modifier) {
  for (size_t i = 0; i < kNames.size() && !name.empty(); ++i) {
    if (kNames.at(i).in_catalog == name) return WithModifier(static_cast<Kind>(i), modifier);
  }
  return std::nullopt;
}

}  // namespace cellsync
