// Typed access to one TOML table. Each error has its file and line, and the first one is kept.
#pragma once

#include <absl/time/time.h>
#include <toml++/toml.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/urls.h"
#include "core/base/errors.h"

namespace cellsync {

class Section {
 public:
  struct File {
    std::string path;
    Status error{};
    std::map<std::string, std::string> places{};
  };

  Section(File& file, const toml::table* table, std::string name)
      : file_(file), table_(table), name_(std::move(name)) {}

  // Refuses every other key.
  void Allow(const std::vector<std::string>& keys) const;
  void Need(const std::vector<std::string>& keys) const;
  void Refuse(const std::string& key, std::string_view cause) const;

  std::vector<std::string> Keys() const;
  bool Has(const std::string& key) const { return Find(key) != nullptr; }
  bool HasSection(const std::string& key) const { return Has(key) && Find(key)->is_table(); }

  // An absent key gives an empty section or list, or `otherwise`.
  Section Child(const std::string& key) const;
  std::string Text(const std::string& key, const std::string& otherwise = "") const;
  StatusOr<std::string> TextOrError(const std::string& key) const;
  // Also takes a number or a boolean.
  std::string ScalarText(const std::string& key) const;
  std::string OneOf(const std::string& key, const std::vector<std::string>& choices) const;
  // A single string is a list of one.
  std::vector<std::string> List(const std::string& key) const;
  // Each must be one of `known`, which are the keys of the section `what`.
  std::vector<std::string> ListAmong(const std::string& key, const std::vector<std::string>& known,
                                     const std::string& what) const;
  bool IsList(const std::string& key) const { return Has(key) && Find(key)->is_array(); }
  bool Flag(const std::string& key) const;
  std::optional<Endpoint> Address(const std::string& key) const;
  int64_t Number(const std::string& key, int64_t otherwise, int64_t least, int64_t most) const;
  absl::Duration Duration(const std::string& key, absl::Duration otherwise) const;

 private:
  const toml::node* Find(const std::string& key) const;
  std::string Dotted(const std::string& key) const {
    return name_.empty() ? key : name_ + "." + key;
  }
  std::string Place(const toml::node* node) const;
  Status Fault(const std::string& key, std::string_view cause) const;
  StatusOr<std::string> Expanded(const std::string& key, const toml::node& node) const;

  File& file_;
  const toml::table* table_;
  std::string name_;
};

}  // namespace cellsync
