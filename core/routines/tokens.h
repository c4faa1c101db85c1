// Reads PL/pgSQL as PostgreSQL does: it finds the words of its own statements, and leaves the SQL
// between them as text. libpg_query's PL/pgSQL parser is of no use here, since it drops the scopes
// of declarations and refuses assignments to a field.
#pragma once

#include <initializer_list>

#include "core/routines/linker.h"
#include "core/sql/syntax.h"

namespace cellsync::routine {

class Tokens {
 public:
  using Words = std::initializer_list<std::string_view>;

  explicit Tokens(std::string text) : text_(std::move(text)), tokens_(SqlTokens(text_)) {}

  bool AtEnd() const { return next_ >= tokens_.size(); }
  // Whether the token so far ahead is one of these keywords or signs.
  bool Is(Words words, size_t ahead = 0) const;
  bool Take(std::string_view word);
  // Anything else makes it lose its way.
  void Expect(std::string_view word);
  std::string TakeWord();
  Name TakeName();
  // The text up to one of `ends` outside brackets, which is left to be taken.
  std::string TakeUntil(Words ends);

  // Of the next token, from 1.
  int Line();
  // Then it is at its end.
  void LoseWay();
  bool IsLost() const { return is_lost_; }

 private:
  size_t Offset() const { return AtEnd() ? text_.size() : tokens_[next_].start; }

  const std::string text_;
  const std::vector<SqlToken> tokens_;
  size_t next_ = 0;
  size_t counted_ = 0;  // The lines of this much text are in `line_`.
  int line_ = 1;
  bool is_lost_ = false;
};

}  // namespace cellsync::routine
