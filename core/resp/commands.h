// Redis commands and replies as data.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cellsync {

// Arguments of a command, already in Redis's protocol.
class Arguments {
 public:
  void Add(std::string_view word);
  bool Empty() const { return count_ == 0; }
  void Clear();

 private:
  friend class Commands;
  std::string bytes_;
  size_t count_ = 0;
};

// Commands in the order of sending, already in Redis's protocol.
class Commands {
 public:
  Commands() = default;
  Commands(std::initializer_list<std::string_view> command) { Add(command); }

  void Add(std::initializer_list<std::string_view> words, std::span<const std::string> more = {});
  void Add(std::initializer_list<std::string_view> words, const Arguments& more);
  void Append(const Commands& others);

  // Once the replies have taken this much, each long text in them comes as kDropped.
  void LimitReplies(size_t bytes) { reply_limit_ = bytes; }
  std::optional<size_t> ReplyLimit() const { return reply_limit_; }

  size_t Count() const { return ends_.size(); }
  std::string_view Encoded(size_t index) const;
  std::vector<std::string_view> Words(size_t index) const;

 private:
  std::string bytes_;
  std::vector<size_t> ends_;
  std::optional<size_t> reply_limit_;
};

struct Reply {
  // For kDropped, `integer` is the length that the text had.
  enum class Shape : uint8_t { kNil, kText, kInteger, kArray, kError, kDropped };
  // No text up to this length is dropped, and so no key: PostgreSQL's limit on those is far lower.
  static constexpr size_t kAlwaysKept = size_t{16} << 10U;

  Shape shape = Shape::kNil;
  int64_t integer = 0;
  std::string text{};
  std::vector<Reply> elements{};

  bool IsNil() const { return shape == Shape::kNil; }
  bool IsError() const { return shape == Shape::kError; }
  bool IsWhole() const;
  // The memory that it takes when it is whole.
  size_t Bytes() const;
};

using Replies = std::vector<Reply>;

}  // namespace cellsync
