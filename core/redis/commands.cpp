#include "core/redis/commands.h"

#include <fmt/format.h>

#include "core/base/text.h"

namespace cellsync {
namespace {

void AppendLength(std::string& out, char mark, size_t length) {
  out += mark;
  if (length < 100) {
    if (length >= 10) out += static_cast<char>('0' + (length / 10));
    out += static_cast<char>('0' + (length % 10));
  } else {
    out += fmt::format_int(length).c_str();
  }
  out += '\r';
  out += '\n';
}

void AppendWord(std::string& out, std::string_view word) {
  AppendLength(out, '$', word.size());
  out += word;
  out += '\r';
  out += '\n';
}

}  // namespace

void Arguments::Add(std::string_view word) {
  AppendWord(bytes_, word);
  ++count_;
}

void Arguments::Clear() {
  bytes_.clear();
  count_ = 0;
}

void Commands::Add(std::initializer_list<std::string_view> words,
                   std::span<const std::string> more) {
  AppendLength(bytes_, '*', words.size() + more.size());
  for (const std::string_view word : words) AppendWord(bytes_, word);
  for (const std::string& word : more) AppendWord(bytes_, word);
  ends_.push_back(bytes_.size());
}

void Commands::Add(std::initializer_list<std::string_view> words, const Arguments& more) {
  AppendLength(bytes_, '*', words.size() + more.count_);
  for (const std::string_view word : words) AppendWord(bytes_, word);
  bytes_ += more.bytes_;
  ends_.push_back(bytes_.size());
}

void Commands::Append(const Commands& others) {
  for (const size_t end : others.ends_) ends_.push_back(bytes_.size() + end);
  bytes_ += others.bytes_;
}

std::string_view Commands::Encoded(size_t index) const {
  const size_t start = index == 0 ? 0 : ends_[index - 1];
  return std::string_view(bytes_).substr(start, ends_[index] - start);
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
