#include "core/resp/write_set.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace cellsync {
namespace {

// Most scores are whole, and those print much faster as integers.
void AddScore(double score, Arguments& arguments) {
  if (std::abs(score) < 1e18 && score == std::trunc(score)) {
    const fmt::format_int digits(static_cast<int64_t>(score));
    arguments.Add({digits.data(), digits.size()});
  } else {
    arguments.Add(fmt::format("{}", score));
  }
}

}  // namespace

WriteSet::Group& WriteSet::GroupOf(Verb verb, std::string_view key) {
  auto& [in_order, by_key] = groups_.at(static_cast<size_t>(verb));
  if (!in_order.empty() && in_order.back().key == key) return in_order.back();
  const auto [place, added] = by_key.try_emplace(key, in_order.size());
  return added ? in_order.emplace_back(Group{.key = std::string(key)}) : in_order[place->second];
}

void WriteSet::Add(Verb verb, std::string_view key, std::string_view argument) {
  GroupOf(verb, key).arguments.Add(argument);
}

void WriteSet::Add(Verb verb, std::string_view key, std::string_view first,
                   std::string_view second) {
  Arguments& arguments = GroupOf(verb, key).arguments;
  arguments.Add(first);
  arguments.Add(second);
}

void WriteSet::AddScored(std::string_view key, double score, std::string member) {
  GroupOf(Verb::kZadd, key).scored.emplace_back(score, std::move(member));
}

Commands WriteSet::Finish() {
  constexpr std::array kNames = {"DEL", "HDEL", "SREM", "ZREM", "MSET", "HSET", "SADD", "ZADD"};
  Commands commands;
  for (size_t verb = 0; verb < groups_.size(); ++verb) {
    for (auto& [key, arguments, scored] : groups_.at(verb).in_order) {
      // In this order each walk down the skip list finds most of its path in the cache.
      std::vector<const std::pair<double, std::string>*> sorted;
      for (const auto& item : scored) sorted.push_back(&item);
      std::ranges::sort(sorted, [](const auto* one, const auto* other) { return *one < *other; });
      for (const auto* item : sorted) {
        AddScore(item->first, arguments);
        arguments.Add(item->second);
      }
      if (key.empty()) {
        commands.Add({kNames.at(verb)}, arguments);
      } else {
        commands.Add({kNames.at(verb), key}, arguments);
      }
    }
  }
  commands.Append(singles_);
  return commands;
}

}  // namespace cellsync
