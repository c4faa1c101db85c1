// Redis commands and replies as data.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cellsync {

// Text in Redis's protocol, written in place.
class RespText {
 public:
  RespText() = default;
  RespText(const RespText&) = default;
  RespText(RespText&& other) noexcept
      : storage_(std::move(other.storage_)), size_(std::exchange(other.size_, 0)) {}
  RespText& operator=(RespText other) noexcept {
    storage_.swap(other.storage_);
    size_ = other.size_;
    return *this;
  }
  ~RespText() = default;
  void AddCount(size_t words);
  void AddWord(std::string_view word);
  void AddEncoded(std::string_view encoded);
  std::string_view View() const { return {storage_.data(), size_}; }
  void Clear() { size_ = 0; }

 private:
  // The end of the text, with at least so many bytes after it.
  char* Room(size_t bytes);

  std::string storage_;
  size_t size_ = 0;
};

// Arguments of a command, already in Redis's protocol.
class Arguments {
 public:
  void Add(std::string_view word);
  bool Empty() const { return count_ == 0; }
  void Clear();

 private:
  friend class Commands;
  RespText text_;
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
  void AddWords(std::span<const std::string_view> words);
  // No commands, but the same wishes for the replies.
  Commands EmptyCopy() const;

  // Once the replies have taken this much, each long text in them comes as kDropped.
  void LimitReplies(size_t bytes) { reply_limit_ = bytes; }
  std::optional<size_t> ReplyLimit() const { return reply_limit_; }
  // For writes: an EXEC's reply may then lack its numbers and OKs, which nobody reads.
  void SkipPlainResults() { skips_plain_results_ = true; }
  bool SkipsPlainResults() const { return skips_plain_results_; }

  size_t Count() const { return ends_.size(); }
  std::string_view Encoded(size_t index) const;
  std::vector<std::string_view> Words(size_t index) const;

 private:
  RespText text_;
  std::vector<size_t> ends_;
  std::optional<size_t> reply_limit_;
  bool skips_plain_results_ = false;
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

// The reply to SCAN, HSCAN, SSCAN or ZSCAN, which must be no error.
struct ScanPage {
  explicit ScanPage(Reply reply)
      : cursor(std::move(reply.elements.at(0).text)),
        items(std::move(reply.elements.at(1).elements)) {}

  bool IsLast() const { return cursor == "0"; }

  std::string cursor;
  Replies items;
};

}  // namespace cellsync
