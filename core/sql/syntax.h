// SQL as PostgreSQL's own parser sees it.
#pragma once

#include <pg_query/pg_query.pb-c.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/errors.h"

namespace cellsync {

using SqlNode = PgQuery__Node;

class SqlSyntax {
 public:
  static constexpr size_t kMaxBytes = size_t{1} << 20U;
  static constexpr int kMaxDepth = 200;

  // Any number of statements.
  static StatusOr<SqlSyntax> Parse(const std::string& sql);
  // Fails unless `sql` is exactly one SELECT.
  static StatusOr<SqlSyntax> ParseSelect(const std::string& sql);

  std::span<PgQuery__RawStmt* const> Statements() const { return {tree_->stmts, tree_->n_stmts}; }
  const PgQuery__SelectStmt& Select() const { return *tree_->stmts[0]->stmt->select_stmt; }

 private:
  struct Free {
    void operator()(PgQuery__ParseResult* tree) const;
  };

  std::unique_ptr<PgQuery__ParseResult, Free> tree_;
};

inline std::span<SqlNode* const> Nodes(SqlNode* const* first, size_t count) {
  return {first, count};
}

// The parts of a dotted name; a star is "*".
std::vector<std::string> NameParts(SqlNode* const* first, size_t count);

bool IsDescending(const PgQuery__SortBy& sort);
bool HasNullsFirst(const PgQuery__SortBy& sort);

struct SqlToken {
  std::string text;  // A name is as PostgreSQL reads it: in lower case, unless it is quoted.
  size_t start = 0;
  bool is_quoted = false;
};
// Without comments. None if `sql` cannot be scanned.
std::vector<SqlToken> SqlTokens(const std::string& sql);
// Their texts.
std::vector<std::string> SqlWords(const std::string& sql);

std::string QuoteIdentifier(std::string_view name);
// Only for statements that take no parameters. It needs standard_conforming_strings.
std::string QuoteLiteral(std::string_view text);

}  // namespace cellsync
