#include "core/resp/effects.h"

#include <fmt/core.h>

#include "core/base/errors.h"
#include "core/base/text.h"

namespace cellsync {
namespace {

using Shape = Atom::Shape;
using Verb = Effect::Verb;

void VisitEffects(const std::vector<std::string_view>& words,
                  const std::function<void(Effect)>& visit) {
  const std::string_view name = words[0];
  const auto emit = [&](Verb verb, std::string_view key, Shape shape, std::string_view member,
                        std::string_view value) {
    visit({.verb = verb,
           .atom = {.key = std::string(key), .shape = shape, .member = std::string(member)},
           .value = std::string(value)});
  };
  if (name == "MSET" || name == "SET" || name == "INCRBY") {
    for (size_t i = 1; i < words.size(); i += 2)
      emit(name == "INCRBY" ? Verb::kIncrement : Verb::kPut, words[i], Shape::kString, "",
           words[i + 1]);
  } else if (name == "DEL") {
    for (size_t i = 1; i < words.size(); ++i)
      emit(Verb::kDeleteKey, words[i], Shape::kString, "", "");
  } else if (name == "HSET" || name == "HINCRBY") {
    for (size_t i = 2; i < words.size(); i += 2)
      emit(name == "HSET" ? Verb::kPut : Verb::kIncrement, words[1], Shape::kHash, words[i],
           words[i + 1]);
  } else if (name == "ZADD") {
    for (size_t i = 2; i < words.size(); i += 2)
      emit(Verb::kPut, words[1], Shape::kSortedSet, words[i + 1], ScoreText(words[i]));
  } else if (name == "SMOVE") {
    emit(Verb::kRemove, words[1], Shape::kSet, words[3], "");
    emit(Verb::kPut, words[2], Shape::kSet, words[3], "");
  } else if (name != "PUBLISH") {
    Require(name == "SADD" || name == "SREM" || name == "HDEL" || name == "ZREM");
    const Shape shape = name[0] == 'S'   ? Shape::kSet
                        : name[0] == 'H' ? Shape::kHash
                                         : Shape::kSortedSet;
    for (size_t i = 2; i < words.size(); ++i)
      emit(name == "SADD" ? Verb::kPut : Verb::kRemove, words[1], shape, words[i], "");
  }
}

}  // namespace

Value Effect::On(const Value& before) const {
  if (verb == Verb::kPut) return value;
  if (verb != Verb::kIncrement) return std::nullopt;
  int64_t sum = 0;
  const bool overflows = __builtin_add_overflow(ToNumber(before.value_or("0")).value_or(0),
                                                ToNumber(value).value_or(0), &sum);
  return overflows ? before : std::to_string(sum);
}

void ForEachEffect(const Commands& commands, const std::function<void(Effect)>& visit) {
  for (size_t i = 0; i < commands.Count(); ++i) VisitEffects(commands.Words(i), visit);
}

std::string ScoreText(std::string_view score) {
  return fmt::format("{}", ToNumber<double>(score).value_or(0));
}

}  // namespace cellsync
