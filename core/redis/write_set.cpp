#include "core/redis/write_set.h"

#include <array>

namespace cellsync {

void WriteSet::Add(Verb verb, std::string key, std::string argument) {
  groups_[{verb, std::move(key)}].push_back(std::move(argument));
}

void WriteSet::Add(Verb verb, std::string key, std::string first, std::string second) {
  std::vector<std::string>& arguments = groups_[{verb, std::move(key)}];
  arguments.push_back(std::move(first));
  arguments.push_back(std::move(second));
}

Commands WriteSet::Finish() const {
  constexpr std::array kNames = {"DEL", "HDEL", "SREM", "ZREM", "MSET", "HSET", "SADD", "ZADD"};
  Commands commands;
  for (const auto& [group, arguments] : groups_) {
    const auto& [verb, key] = group;
    const std::string_view name = kNames.at(static_cast<size_t>(verb));
    if (key.empty()) {
      commands.Add({name}, arguments);
    } else {
      commands.Add({name, key}, arguments);
    }
  }
  commands.Append(singles_);
  return commands;
}

}  // namespace cellsync
