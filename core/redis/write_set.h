// The writes for one server's MULTI, gathered into few commands with many arguments.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/redis/commands.h"

namespace cellsync {

class WriteSet {
 public:
  // In the order of sending: what one row gives up, another may take.
  enum class Verb : uint8_t { kDel, kHdel, kSrem, kZrem, kMset, kHset, kSadd, kZadd };
  using Groups = std::map<std::pair<Verb, std::string>, std::vector<std::string>>;

  void Delete(std::string key) { Add(Verb::kDel, "", std::move(key)); }
  void Set(std::string key, std::string value) {
    Add(Verb::kMset, "", std::move(key), std::move(value));
  }
  void Add(Verb verb, std::string key, std::string argument);
  void Add(Verb verb, std::string key, std::string first, std::string second);

  // For commands that are not gathered. They are sent last, in order.
  Commands& Single() { return singles_; }

  Commands Finish() const;

 private:
  Groups groups_;
  Commands singles_;
};

}  // namespace cellsync
