// JSON whose numbers stay as they were written, so that none passes through a double.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/errors.h"

namespace cellsync {

// A node of a parsed document. Its descendants follow it in memory.
struct Json {
  enum class Shape : uint8_t { kNull, kBoolean, kNumber, kString, kArray, kObject };

  class Iterator {
   public:
    explicit Iterator(const Json* node) : node_(node) {}
    const Json& operator*() const { return *node_; }
    void operator++() { node_ += node_->nodes; }
    bool operator==(const Iterator&) const = default;

   private:
    const Json* node_;
  };

  Shape shape = Shape::kNull;
  bool spaced = false;  // White space follows its token.
  uint32_t children = 0;
  uint32_t nodes = 1;       // This one and its descendants.
  std::string_view key{};   // Of an object's member.
  std::string_view text{};  // A string, unescaped, or the token of another scalar.

  bool IsNull() const { return shape == Shape::kNull; }
  bool IsString() const { return shape == Shape::kString; }
  bool IsArray() const { return shape == Shape::kArray; }
  bool IsObject() const { return shape == Shape::kObject; }
  bool IsScalar() const { return !IsArray() && !IsObject(); }
  const Json* Find(std::string_view member) const;

  // NOLINTBEGIN(readability-identifier-naming): the names that range-for needs.
  Iterator begin() const { return Iterator(this + 1); }
  Iterator end() const { return Iterator(this + nodes); }
  // NOLINTEND(readability-identifier-naming)
};

class JsonParser {
 public:
  // Deep enough for any stored value, and shallow enough for the stack.
  static constexpr int kMaxDepth = 1000;

  JsonParser();
  ~JsonParser();
  JsonParser(const JsonParser&) = delete;
  JsonParser& operator=(const JsonParser&) = delete;

  // The result lasts until the next call. Nesting past `max_depth` is TooLarge.
  StatusOr<const Json*> Parse(std::string_view text, int max_depth = kMaxDepth);

  // A string member of the object `text`, found without reading what is nested in the others.
  static std::optional<std::string> PeekString(std::string_view text, std::string_view member);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

enum class JsonStyle : uint8_t {
  kAsWritten,  // Members in their order, numbers as their tokens.
  kJsonb,      // As PostgreSQL prints a jsonb.
  kJsonbKey,   // The same with no trailing zeros: equal texts for equal jsonbs.
};

// The most that one value may grow to: `1e100000` is short only as it is written.
constexpr size_t kMaxValueBytes = size_t{16} << 20U;
Status CheckValueSize(size_t bytes);

StatusOr<std::string> PrintJson(const Json& json, JsonStyle style);
StatusOr<std::string> ReprintJson(std::string_view text, JsonStyle style);

// Names, and values that are printed as a jsonb is.
using JsonMembers = std::vector<std::pair<std::string, std::string>>;
// Of members with the same name it keeps the last.
std::string JsonbObject(JsonMembers members);
std::string JsonbArray(const std::vector<std::string>& items);
// What a jsonb object or array holds. An array's items have no names.
StatusOr<JsonMembers> JsonbChildren(std::string_view jsonb);

// The order of a jsonb object's members.
inline bool JsonbKeyLess(std::string_view left, std::string_view right) {
  return left.size() != right.size() ? left.size() < right.size() : left < right;
}

}  // namespace cellsync
