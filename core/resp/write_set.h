// The writes for one server's MULTI, gathered into few commands with many arguments.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "core/base/text.h"
#include "core/resp/commands.h"

namespace cellsync {

class WriteSet {
 public:
  // In the order of sending: what one row gives up, another may take.
  enum class Verb : uint8_t { kDel, kHdel, kSrem, kZrem, kMset, kHset, kSadd, kZadd };

  void Delete(std::string_view key) { Add(Verb::kDel, "", key); }
  void Set(std::string_view key, std::string_view value) { Add(Verb::kMset, "", key, value); }
  void Add(Verb verb, std::string_view key, std::string_view argument);
  void Add(Verb verb, std::string_view key, std::string_view first, std::string_view second);
  void AddScored(std::string_view key, double score, std::string member);

  // For commands that are not gathered. They are sent last, in order.
  Commands& Single() { return singles_; }

  Commands Finish();

 private:
  struct Group {
    std::string key;
    Arguments arguments{};
    std::vector<std::pair<double, std::string>> scored{};
  };
  struct Groups {
    std::vector<Group> in_order;
    TextMap<size_t> by_key;
  };

  Group& GroupOf(Verb verb, std::string_view key);

  std::array<Groups, static_cast<size_t>(Verb::kZadd) + 1> groups_;
  Commands singles_;
};

}  // namespace cellsync
