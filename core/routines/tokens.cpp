#include "core/routines/tokens.h"

#include <algorithm>

namespace cellsync::routine {

bool Tokens::Is(Words words, size_t ahead) const {
  if (next_ + ahead >= tokens_.size()) return false;
  const SqlToken& token = tokens_[next_ + ahead];
  return !token.is_quoted && std::ranges::count(words, token.text) > 0;
}

bool Tokens::Take(std::string_view word) {
  if (!Is({word})) return false;
  ++next_;
  return true;
}

void Tokens::Expect(std::string_view word) {
  if (!Take(word)) LoseWay();
}

void Tokens::LoseWay() {
  is_lost_ = true;
  next_ = tokens_.size();
}

std::string Tokens::TakeWord() {
  if (!AtEnd()) return tokens_[next_++].text;
  LoseWay();
  return "";
}

Name Tokens::TakeName() {
  Name name = {TakeWord()};
  while (Take(".")) name.push_back(TakeWord());
  return name;
}

std::string Tokens::TakeUntil(Words ends) {
  const size_t start = Offset();
  for (int depth = 0; !AtEnd() && (depth > 0 || !Is(ends)); ++next_) {
    if (Is({"(", "["})) ++depth;
    if (Is({")", "]"})) --depth;
  }
  // It may end in a comment.
  return text_.substr(start, Offset() - start) + "\n";
}

int Tokens::Line() {
  line_ += static_cast<int>(
      std::ranges::count(std::string_view(text_).substr(counted_, Offset() - counted_), '\n'));
  counted_ = Offset();
  return line_;
}

}  // namespace cellsync::routine
