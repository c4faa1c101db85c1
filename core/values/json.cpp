#include "core/values/json.h"

#include <simdjson.h>

#include <algorithm>

#include <fmt/ranges.h>
#include "core/base/text.h"
#include "core/values/decimal.h"
#include "core/values/sqlstate.h"

namespace cellsync {
namespace {

namespace ondemand = simdjson::ondemand;

// simdjson checks a number's syntax only while converting it, which would lose digits.
bool IsNumberToken(std::string_view token) {
  const auto take = [&](std::string_view choices) {
    const bool found = !token.empty() && choices.find(token[0]) != std::string_view::npos;
    if (found) token.remove_prefix(1);
    return found;
  };
  const auto take_digits = [&] {
    const size_t before = token.size();
    while (!token.empty() && token[0] >= '0' && token[0] <= '9') token.remove_prefix(1);
    return token.size() < before;
  };
  take("-");
  if (!take("0") && !take_digits()) return false;
  if (take(".") && !take_digits()) return false;
  if (take("eE")) {
    take("+-");
    if (!take_digits()) return false;
  }
  return token.empty();
}

class TreeBuilder {
 public:
  explicit TreeBuilder(std::vector<Json>& nodes) : nodes_(nodes) {}

  simdjson::error_code Add(ondemand::value value, std::string_view key, int depth_left) {
    const size_t index = nodes_.size();
    nodes_.push_back({.key = key});
    ondemand::json_type type{};
    if (const auto error = value.type().get(type)) return error;
    if (type == ondemand::json_type::string) {
      nodes_[index].shape = Json::Shape::kString;
      return value.get_string().get(nodes_[index].text);
    }
    if (type != ondemand::json_type::array && type != ondemand::json_type::object) {
      return ReadToken(value.raw_json_token(), nodes_[index]);
    }
    if (depth_left == 0) return simdjson::DEPTH_ERROR;
    const auto error = type == ondemand::json_type::array
                           ? AddElements(value, index, depth_left - 1)
                           : AddMembers(value, index, depth_left - 1);
    nodes_[index].nodes = static_cast<uint32_t>(nodes_.size() - index);
    return error;
  }

 private:
  static simdjson::error_code ReadToken(std::string_view raw, Json& node) {
    const std::string_view token = node.text = Trim(raw);
    node.spaced = token.size() < raw.size();
    if (token == "null") return simdjson::SUCCESS;
    node.shape = token == "true" || token == "false" ? Json::Shape::kBoolean : Json::Shape::kNumber;
    return node.shape == Json::Shape::kBoolean || IsNumberToken(token) ? simdjson::SUCCESS
                                                                       : simdjson::TAPE_ERROR;
  }

  simdjson::error_code AddElements(ondemand::value& array, size_t index, int depth_left) {
    nodes_[index].shape = Json::Shape::kArray;
    for (auto result : array.get_array()) {
      ondemand::value element;
      if (const auto error = std::move(result).get(element)) return error;
      if (const auto error = Add(element, {}, depth_left)) return error;
      ++nodes_[index].children;
    }
    return simdjson::SUCCESS;
  }

  simdjson::error_code AddMembers(ondemand::value& object, size_t index, int depth_left) {
    nodes_[index].shape = Json::Shape::kObject;
    for (auto member : object.get_object()) {
      std::string_view key;
      if (const auto error = member.unescaped_key().get(key)) return error;
      if (const auto error = Add(member.value().value_unsafe(), key, depth_left)) return error;
      ++nodes_[index].children;
    }
    return simdjson::SUCCESS;
  }

  std::vector<Json>& nodes_;
};

Status PrintString(std::string& out, std::string_view text) {
  if (text.find('\0') != std::string_view::npos)
    return WithSqlstate(sqlstate::kNulInJson, Invalid("text cannot hold \\u0000"));
  AppendJsonString(out, text);
  return OkStatus();
}

// Of members with the same key, a jsonb keeps the last.
void SortAsJsonb(std::vector<const Json*>& members) {
  std::ranges::reverse(members);
  std::ranges::stable_sort(members, JsonbKeyLess, &Json::key);
  const auto repeated = std::ranges::unique(members, {}, &Json::key);
  members.erase(repeated.begin(), repeated.end());
}

Status Print(std::string& out, const Json& json, JsonStyle style) {
  RETURN_IF_ERROR(CheckValueSize(out.size()));
  if (json.IsString()) return PrintString(out, json.text);
  if (json.shape == Json::Shape::kNumber && style != JsonStyle::kAsWritten) {
    auto number = Decimal::Respell(json.text);
    if (!number)
      return WithSqlstate(sqlstate::kOutOfRange,
                          Invalid("{} is out of range for numeric", Quoted(json.text)));
    if (style == JsonStyle::kJsonbKey && number->find('.') != std::string::npos) {
      number->erase(number->find_last_not_of('0') + 1);
      if (number->ends_with('.')) number->pop_back();
    }
    out += *number;
    return OkStatus();
  }
  if (json.IsScalar()) {
    out += json.text;
    return OkStatus();
  }
  std::vector<const Json*> children;
  for (const Json& child : json) children.push_back(&child);
  if (json.IsObject() && style != JsonStyle::kAsWritten) SortAsJsonb(children);
  out += json.IsObject() ? '{' : '[';
  for (const Json* child : children) {
    if (child != children.front()) out += ", ";
    if (json.IsObject()) {
      RETURN_IF_ERROR(PrintString(out, child->key));
      out += ": ";
    }
    RETURN_IF_ERROR(Print(out, *child, style));
  }
  out += json.IsObject() ? '}' : ']';
  return OkStatus();
}

}  // namespace

Status CheckValueSize(size_t bytes) {
  if (bytes <= kMaxValueBytes) return OkStatus();
  return TooLarge("the value takes more than {} bytes once read", kMaxValueBytes);
}

const Json* Json::Find(std::string_view member) const {
  for (const Json& child : *this) {
    if (child.key == member) return &child;
  }
  return nullptr;
}

struct JsonParser::State {
  ondemand::parser parser;
  std::string padded;
  std::vector<Json> nodes;
};

JsonParser::JsonParser() : state_(std::make_unique<State>()) {}
JsonParser::~JsonParser() = default;

StatusOr<const Json*> JsonParser::Parse(std::string_view text, int max_depth) {
  // Inside an array, a document that is one scalar reads like any other value.
  std::string& padded = state_->padded;
  padded.assign("[").append(text).append("]").append(simdjson::SIMDJSON_PADDING, ' ');
  state_->nodes.clear();
  ondemand::document document;
  ondemand::value root;
  auto error = state_->parser.iterate(padded.data(), text.size() + 2, padded.size()).get(document);
  if (error == simdjson::SUCCESS) error = document.get_value().get(root);
  if (error == simdjson::SUCCESS) error = TreeBuilder(state_->nodes).Add(root, {}, max_depth + 1);
  if (error == simdjson::DEPTH_ERROR) {
    return TooLarge("more than {} levels of nesting", max_depth);
  }
  if (error == simdjson::UTF8_ERROR) return Invalid("not valid UTF-8");
  if (error != simdjson::SUCCESS)
    return Invalid("not valid JSON: {}", simdjson::error_message(error));
  if (state_->nodes[0].children != 1 || document.current_location().error() == simdjson::SUCCESS) {
    return Invalid("not valid JSON: expected exactly one value");
  }
  return &state_->nodes[1];
}

std::optional<std::string> JsonParser::PeekString(std::string_view text, std::string_view member) {
  const simdjson::padded_string padded(text);
  ondemand::parser parser;
  ondemand::document document;
  std::string_view found;
  if (parser.iterate(padded).get(document) != simdjson::SUCCESS ||
      document[member].get_string().get(found) != simdjson::SUCCESS) {
    return std::nullopt;
  }
  return std::string(found);
}

StatusOr<std::string> PrintJson(const Json& json, JsonStyle style) {
  std::string out;
  RETURN_IF_ERROR(Print(out, json, style));
  return out;
}

std::string JsonbObject(JsonMembers members) {
  std::ranges::stable_sort(members, JsonbKeyLess, &JsonMembers::value_type::first);
  std::string object = "{";
  for (size_t i = 0; i < members.size(); ++i) {
    const auto& [name, value] = members[i];
    if (i + 1 < members.size() && members[i + 1].first == name) continue;
    if (object.size() > 1) object += ", ";
    AppendJsonString(object, name);
    object.append(": ").append(value);
  }
  return object + "}";
}

std::string JsonbArray(const std::vector<std::string>& items) {
  return fmt::format("[{}]", fmt::join(items, ", "));
}

StatusOr<JsonMembers> JsonbChildren(std::string_view jsonb) {
  thread_local JsonParser parser;
  ASSIGN_OR_RETURN(const Json* json, parser.Parse(jsonb));
  JsonMembers children;
  for (const Json& child : *json) {
    ASSIGN_OR_RETURN(std::string printed, PrintJson(child, JsonStyle::kAsWritten));
    children.emplace_back(child.key, std::move(printed));
  }
  return children;
}

StatusOr<std::string> ReprintJson(std::string_view text, JsonStyle style) {
  thread_local JsonParser parser;
  const auto json = parser.Parse(text);
  if (!json.ok()) return Invalid("{}", Message(json.status()));
  return PrintJson(**json, style);
}

}  // namespace cellsync
