#include "core/resp/commands.h"

#include <algorithm>
#include <array>

#include "core/base/text.h"

namespace cellsync {
namespace {

constexpr std::string_view kLineEnd = "\r\n";

// Such as "$5\r\n", and then `line` with its own end, if there is one. Short ones are put together
// first, since each append to a string costs more than its bytes do.
void AppendItem(std::string& out, char mark, size_t number, std::optional<std::string_view> line) {
  constexpr size_t kShortLine = 64;
  constexpr size_t kDigits = 20;
  std::array<char, 1 + kDigits + kShortLine + (2 * kLineEnd.size())> item;
  item[0] = mark;
  char* end = std::to_chars(&item[1], &item[1 + kDigits], number).ptr;
  end = std::ranges::copy(kLineEnd, end).out;
  const bool is_short = line && line->size() <= kShortLine;
  if (is_short) end = std::ranges::copy(kLineEnd, std::ranges::copy(*line, end).out).out;
  out.append(item.data(), end - item.data());
  if (line && !is_short) out.append(*line).append(kLineEnd);
}

void AppendWord(std::string& out, std::string_view word) {
  AppendItem(out, '$', word.size(), word);
}
void AppendCount(std::string& out, size_t words) { AppendItem(out, '*', words, std::nullopt); }

}  // namespace

bool Reply::IsWhole() const {
  return shape != Shape::kDropped && std::ranges::all_of(elements, &Reply::IsWhole);
}

size_t Reply::Bytes() const {
  size_t bytes = sizeof(Reply) + (shape == Shape::kDropped ? integer : text.size());
  for (const Reply& element : elements) bytes += element.Bytes();
  return bytes;
}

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
  AppendCount(bytes_, words.size() + more.size());
  for (const std::string_view word : words) AppendWord(bytes_, word);
  for (const std::string& word : more) AppendWord(bytes_, word);
  ends_.push_back(bytes_.size());
}

void Commands::Add(std::initializer_list<std::string_view> words, const Arguments& more) {
  AppendCount(bytes_, words.size() + more.count_);
  for (const std::string_view word : words) AppendWord(bytes_, word);
  bytes_ += more.bytes_;
  ends_.push_back(bytes_.size());
}

void Commands::Append(const Commands& others) {
  for (const size_t end : others.ends_) ends_.push_back(bytes_.size() + end);
  bytes_ += others.bytes_;
  if (others.reply_limit_) reply_limit_ = others.reply_limit_;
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
