#include "config/section.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "config/config.h"
#include "core/base/text.h"

namespace cellsync {
namespace {

// From the environment, or else from the systemd credential of that name.
std::optional<std::string> Variable(const std::string& name) {
  if (const char* value = std::getenv(name.c_str())) return value;
  const char* credentials = std::getenv("CREDENTIALS_DIRECTORY");
  if (credentials == nullptr || name.find('/') != std::string::npos) return std::nullopt;
  std::ifstream file(fmt::format("{}/{}", credentials, name));
  std::string value;
  if (!std::getline(file, value, '\0')) return std::nullopt;
  // The line end that an editor adds is no part of a secret.
  value.erase(value.find_last_not_of("\r\n") + 1);
  return value;
}

}  // namespace

const toml::node* Section::Find(const std::string& key) const {
  const toml::node* node = table_ != nullptr ? table_->get(key) : nullptr;
  if (node != nullptr) file_.places[Dotted(key)] = Place(node);
  return node;
}

std::string Section::Place(const toml::node* node) const {
  if (node == nullptr) node = table_;
  return fmt::format("{}:{}", file_.path, node != nullptr ? node->source().begin.line : 1);
}

Status Section::Fault(const std::string& key, std::string_view cause) const {
  return Invalid("{}: {} {}", Place(Find(key)), Dotted(key), cause);
}

void Section::Refuse(const std::string& key, std::string_view cause) const {
  file_.error.Update(Fault(key, cause));
}

void Section::Allow(const std::vector<std::string>& keys) const {
  for (const std::string& key : Keys()) {
    if (std::ranges::count(keys, key) > 0) continue;
    file_.error.Update(
        Invalid("{}: unknown key {}{}", Place(Find(key)), Quoted(key), Suggestion(key, keys)));
  }
}

void Section::Need(const std::vector<std::string>& keys) const {
  for (const std::string& key : keys) {
    if (!Has(key)) Refuse(key, "is missing");
  }
}

std::vector<std::string> Section::Keys() const {
  std::vector<std::string> keys;
  if (table_ == nullptr) return keys;
  for (const auto& [key, node] : *table_) keys.emplace_back(key.str());
  return keys;
}

Section Section::Child(const std::string& key) const {
  const toml::node* node = Find(key);
  if (node != nullptr && !node->is_table()) Refuse(key, "must be a table");
  return {file_, node != nullptr ? node->as_table() : nullptr, Dotted(key)};
}

StatusOr<std::string> Section::Expanded(const std::string& key, const toml::node& node) const {
  const auto written = node.value_exact<std::string>();
  if (!written) return Fault(key, "must be a string");
  if (written->find('\0') != std::string::npos) return Fault(key, "cannot hold \\u0000");
  std::string text;
  std::string_view rest = *written;
  for (size_t start = 0; (start = rest.find("${")) != std::string_view::npos;) {
    if (start > 0 && rest[start - 1] == '$') {
      text.append(rest.substr(0, start)).append("{");
      rest.remove_prefix(start + 2);
      continue;
    }
    const size_t end = rest.find('}', start);
    if (end == std::string_view::npos) return Fault(key, "has a ${ with no }");
    const std::string name(rest.substr(start + 2, end - start - 2));
    const std::optional<std::string> value = Variable(name);
    if (!value)
      return Fault(key, fmt::format("needs the environment variable {}, which is not set", name));
    text.append(rest.substr(0, start)).append(*value);
    rest.remove_prefix(end + 1);
  }
  return text.append(rest);
}

StatusOr<std::string> Section::TextOrError(const std::string& key) const {
  return Has(key) ? Expanded(key, *Find(key)) : Fault(key, "is missing");
}

std::string Section::Text(const std::string& key, const std::string& otherwise) const {
  if (!Has(key)) return otherwise;
  const auto text = TextOrError(key);
  file_.error.Update(text.status());
  return text.value_or(otherwise);
}

std::string Section::ScalarText(const std::string& key) const {
  if (const auto number = Find(key)->value_exact<int64_t>()) return std::to_string(*number);
  if (const auto truth = Find(key)->value_exact<bool>()) return *truth ? "true" : "false";
  return Text(key);
}

std::string Section::OneOf(const std::string& key, const std::vector<std::string>& choices) const {
  std::string text = Text(key);
  if (Has(key) && std::ranges::count(choices, text) == 0) {
    Refuse(key,
           fmt::format("must be one of {}{}", fmt::join(choices, ", "), Suggestion(text, choices)));
  }
  return text;
}

std::vector<std::string> Section::List(const std::string& key) const {
  if (!Has(key)) return {};
  const toml::array* array = Find(key)->as_array();
  if (array == nullptr) return {Text(key)};
  std::vector<std::string> texts;
  for (const toml::node& node : *array) {
    const auto text = Expanded(key, node);
    file_.error.Update(text.status());
    if (std::ranges::count(texts, text.value_or("")) > 0) Refuse(key, "lists something twice");
    texts.push_back(text.value_or(""));
  }
  return texts;
}

std::vector<std::string> Section::ListAmong(const std::string& key,
                                            const std::vector<std::string>& known,
                                            const std::string& what) const {
  std::vector<std::string> names = List(key);
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) > 0) continue;
    Refuse(key, fmt::format("names {}, which is not in [{}]{}", Quoted(name), what,
                            Suggestion(name, known)));
  }
  return names;
}

bool Section::Flag(const std::string& key) const {
  const std::optional<bool> flag = Has(key) ? Find(key)->value_exact<bool>() : false;
  if (!flag) Refuse(key, "must be true or false");
  return flag.value_or(false);
}

std::optional<Endpoint> Section::Address(const std::string& key) const {
  if (!Has(key)) return std::nullopt;
  const auto endpoint = ParseEndpoint(Text(key));
  if (endpoint.ok()) return *endpoint;
  Refuse(key, Message(endpoint.status()));
  return std::nullopt;
}

int64_t Section::Number(const std::string& key, int64_t otherwise, int64_t least,
                        int64_t most) const {
  if (!Has(key)) return otherwise;
  const auto number = Find(key)->value_exact<int64_t>();
  if (number && *number >= least && *number <= most) return *number;
  Refuse(key, fmt::format("must be a whole number from {} to {}", least, most));
  return otherwise;
}

absl::Duration Section::Duration(const std::string& key, absl::Duration otherwise) const {
  if (!Has(key)) return otherwise;
  const auto duration = ParseDuration(Find(key)->is_string() ? Text(key) : "");
  if (!duration.ok()) Refuse(key, Message(duration.status()));
  return duration.value_or(otherwise);
}

}  // namespace cellsync
