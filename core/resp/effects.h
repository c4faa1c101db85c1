// What write commands do, one value at a time.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <string>

#include "core/resp/commands.h"
#include "core/values/type.h"

namespace cellsync {

// The smallest thing that Redis holds: a string, a hash's field, or a member of a set or sorted
// set.
struct Atom {
  enum class Shape : uint8_t { kString, kHash, kSet, kSortedSet };

  std::string key;
  Shape shape = Shape::kString;
  std::string member{};

  auto operator<=>(const Atom&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct Effect {
  enum class Verb : uint8_t { kPut, kRemove, kIncrement, kDeleteKey };

  Verb verb = Verb::kPut;
  Atom atom;
  std::string value{};  // A member of a set has none, and that of a sorted set its score.

  // The atom's value after it.
  Value On(const Value& before) const;
};

// Knows the commands that Writer makes.
void ForEachEffect(const Commands& commands, const std::function<void(Effect)>& visit);

// One spelling for a score, whoever printed it.
std::string ScoreText(std::string_view score);

}  // namespace cellsync
