#include "core/resp/commands.h"

#include <algorithm>
#include <array>

#include "core/base/short_text.h"
#include "core/base/text.h"

namespace cellsync {
namespace {

constexpr std::string_view kLineEnd = "\r\n";
constexpr size_t kMostDigits = 20;
constexpr size_t kMostHeaderBytes = 1 + kMostDigits + kLineEnd.size();

// Such as "$5\r\n". Returns its end.
char* WriteHeader(char mark, size_t number, char* target) {
  *target++ = mark;
  return CopyText(kLineEnd, std::to_chars(target, target + kMostDigits, number).ptr);
}

}  // namespace

char* RespText::Room(size_t bytes) {
  if (size_ + bytes > storage_.size()) storage_.resize(size_ + bytes + (size_ / 2));
  return storage_.data() + size_;
}

void RespText::AddCount(size_t words) {
  const char* end = WriteHeader('*', words, Room(kMostHeaderBytes));
  size_ = end - storage_.data();
}

void RespText::AddWord(std::string_view word) {
  char* end = WriteHeader('$', word.size(), Room(kMostHeaderBytes + word.size() + kLineEnd.size()));
  end = CopyText(kLineEnd, CopyText(word, end));
  size_ = end - storage_.data();
}

void RespText::AddEncoded(std::string_view encoded) {
  CopyText(encoded, Room(encoded.size()));
  size_ += encoded.size();
}

bool Reply::IsWhole() const {
  return shape != Shape::kDropped && std::ranges::all_of(elements, &Reply::IsWhole);
}

size_t Reply::Bytes() const {
  size_t bytes = sizeof(Reply) + (shape == Shape::kDropped ? integer : text.size());
  for (const Reply& element : elements) bytes += element.Bytes();
  return bytes;
}

void Arguments::Add(std::string_view word) {
  text_.AddWord(word);
  ++count_;
}

void Arguments::Clear() {
  text_.Clear();
  count_ = 0;
}

void Commands::Add(std::initializer_list<std::string_view> words,
                   std::span<const std::string> more) {
  text_.AddCount(words.size() + more.size());
  for (const std::string_view word : words) text_.AddWord(word);
  for (const std::string& word : more) text_.AddWord(word);
  ends_.push_back(text_.View().size());
}

void Commands::Add(std::initializer_list<std::string_view> words, const Arguments& more) {
  text_.AddCount(words.size() + more.count_);
  for (const std::string_view word : words) text_.AddWord(word);
  text_.AddEncoded(more.text_.View());
  ends_.push_back(text_.View().size());
}

void Commands::AddWords(std::span<const std::string_view> words) {
  text_.AddCount(words.size());
  for (const std::string_view word : words) text_.AddWord(word);
  ends_.push_back(text_.View().size());
}

Commands Commands::EmptyCopy() const {
  Commands copy;
  copy.reply_limit_ = reply_limit_;
  copy.skips_plain_results_ = skips_plain_results_;
  return copy;
}

void Commands::Append(const Commands& others) {
  const size_t start = text_.View().size();
  for (const size_t end : others.ends_) ends_.push_back(start + end);
  text_.AddEncoded(others.text_.View());
  if (others.reply_limit_) reply_limit_ = others.reply_limit_;
}

std::string_view Commands::Encoded(size_t index) const {
  const size_t start = index == 0 ? 0 : ends_[index - 1];
  return text_.View().substr(start, ends_[index] - start);
}

std::vector<std::string_view> Commands::Words(size_t index) const {
  std::string_view rest = Encoded(index);
  const auto take_length = [&] {
    const size_t end = rest.find('\r');
    const size_t length = ToNumber<size_t>(rest.substr(1, end - 1)).value_or(0);
    rest.remove_prefix(end + 2);
    return length;
  };
  std::vector<std::string_view> words(take_length());
  for (std::string_view& word : words) {
    const size_t length = take_length();
    word = rest.substr(0, length);
    rest.remove_prefix(length + 2);
  }
  return words;
}

}  // namespace cellsync
