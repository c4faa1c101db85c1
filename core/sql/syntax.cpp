#include "core/sql/syntax.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_replace.h>
#include <pg_query.h>

#include <functional>

#include "core/base/text.h"

namespace cellsync {
namespace {

bool IsOperand(PgQuery__Token token) {
  return token == PG_QUERY__TOKEN__IDENT || token == PG_QUERY__TOKEN__ICONST ||
         token == PG_QUERY__TOKEN__FCONST || token == PG_QUERY__TOKEN__SCONST ||
         token == PG_QUERY__TOKEN__ASCII_46;
}

// It visits nothing if `sql` cannot be scanned.
void ForEachToken(const std::string& sql,
                  const std::function<void(const PgQuery__ScanToken&)>& visit) {
  const PgQueryScanResult scanned = pg_query_scan(sql.c_str());
  const absl::Cleanup free_scanned = [&] { pg_query_free_scan_result(scanned); };
  if (scanned.error != nullptr) return;
  PgQuery__ScanResult* scan = pg_query__scan_result__unpack(
      nullptr, scanned.pbuf.len, reinterpret_cast<const uint8_t*>(scanned.pbuf.data));
  const absl::Cleanup free_scan = [&] { pg_query__scan_result__free_unpacked(scan, nullptr); };
  for (const PgQuery__ScanToken* token : std::span(scan->tokens, scan->n_tokens)) visit(*token);
}

// The parser's output code recurses without a limit, so depth is judged from the tokens first:
// brackets nest, and so does each operator or keyword since the last comma, AND or OR.
bool IsTooDeep(const std::string& sql) {
  std::vector<int> outer = {0};
  int depth = 0;
  int deepest = 0;
  ForEachToken(sql, [&](const PgQuery__ScanToken& item) {
    const PgQuery__Token token = item.token;
    if (token == PG_QUERY__TOKEN__ASCII_40 || token == PG_QUERY__TOKEN__ASCII_91 ||
        token == PG_QUERY__TOKEN__CASE || token == PG_QUERY__TOKEN__JOIN ||
        token == PG_QUERY__TOKEN__UNION || token == PG_QUERY__TOKEN__INTERSECT ||
        token == PG_QUERY__TOKEN__EXCEPT) {
      outer.push_back(++depth);
    } else if (token == PG_QUERY__TOKEN__ASCII_41 || token == PG_QUERY__TOKEN__ASCII_93 ||
               token == PG_QUERY__TOKEN__END_P) {
      depth = outer.back();
      if (outer.size() > 1) outer.pop_back();
    } else if (token == PG_QUERY__TOKEN__ASCII_44 || token == PG_QUERY__TOKEN__AND ||
               token == PG_QUERY__TOKEN__OR || token == PG_QUERY__TOKEN__ASCII_59) {
      depth = outer.back();
    } else if (!IsOperand(token)) {
      ++depth;
    }
    deepest = std::max(deepest, depth);
  });
  return deepest > SqlSyntax::kMaxDepth;
}

}  // namespace

std::vector<SqlToken> SqlTokens(const std::string& sql) {
  std::vector<SqlToken> tokens;
  ForEachToken(sql, [&](const PgQuery__ScanToken& item) {
    if (item.token == PG_QUERY__TOKEN__SQL_COMMENT || item.token == PG_QUERY__TOKEN__C_COMMENT)
      return;
    const std::string text = sql.substr(item.start, item.end - item.start);
    const bool is_quoted = text.starts_with('"');
    tokens.push_back(
        {.text = is_quoted ? absl::StrReplaceAll(text.substr(1, text.size() - 2), {{"\"\"", "\""}})
                           : AsciiLower(text),
         .start = static_cast<size_t>(item.start),
         .is_quoted = is_quoted});
  });
  return tokens;
}

std::vector<std::string> SqlWords(const std::string& sql) {
  std::vector<std::string> words;
  for (SqlToken& token : SqlTokens(sql)) words.push_back(std::move(token.text));
  return words;
}

StatusOr<SqlSyntax> SqlSyntax::Parse(const std::string& sql) {
  if (!IsStorableText(sql)) return Invalid("the SQL is not UTF-8 text");
  if (sql.size() > kMaxBytes) return Invalid("the SQL is longer than {} bytes", kMaxBytes);
  if (IsTooDeep(sql)) return Invalid("the SQL nests more than {} levels", kMaxDepth);
  const PgQueryProtobufParseResult parsed = pg_query_parse_protobuf(sql.c_str());
  const absl::Cleanup free_parsed = [&] { pg_query_free_protobuf_parse_result(parsed); };
  if (parsed.error != nullptr) return Invalid("{}", parsed.error->message);
  SqlSyntax syntax;
  syntax.tree_.reset(pg_query__parse_result__unpack(
      nullptr, parsed.parse_tree.len, reinterpret_cast<const uint8_t*>(parsed.parse_tree.data)));
  if (!syntax.tree_) return Invalid("the SQL cannot be read");
  return syntax;
}

StatusOr<SqlSyntax> SqlSyntax::ParseSelect(const std::string& sql) {
  ASSIGN_OR_RETURN(SqlSyntax syntax, Parse(sql));
  if (syntax.tree_->n_stmts != 1 ||
      syntax.tree_->stmts[0]->stmt->node_case != PG_QUERY__NODE__NODE_SELECT_STMT) {
    return Invalid("expected one SELECT statement");
  }
  return syntax;
}

void SqlSyntax::Free::operator()(PgQuery__ParseResult* tree) const {
  pg_query__parse_result__free_unpacked(tree, nullptr);
}

std::vector<std::string> NameParts(SqlNode* const* first, size_t count) {
  std::vector<std::string> parts;
  for (const SqlNode* part : Nodes(first, count)) {
    parts.emplace_back(part->node_case == PG_QUERY__NODE__NODE_STRING ? part->string->sval : "*");
  }
  return parts;
}

std::string QuoteLiteral(std::string_view text) {
  return '\'' + absl::StrReplaceAll(AbslView(text), {{"'", "''"}}) + '\'';
}

std::string QuoteIdentifier(std::string_view name) {
  return '"' + absl::StrReplaceAll(AbslView(name), {{"\"", "\"\""}}) + '"';
}

bool IsDescending(const PgQuery__SortBy& sort) {
  return sort.sortby_dir == PG_QUERY__SORT_BY_DIR__SORTBY_DESC;
}

bool HasNullsFirst(const PgQuery__SortBy& sort) {
  if (sort.sortby_nulls == PG_QUERY__SORT_BY_NULLS__SORTBY_NULLS_DEFAULT) return IsDescending(sort);
  return sort.sortby_nulls == PG_QUERY__SORT_BY_NULLS__SORTBY_NULLS_FIRST;
}

}  // namespace cellsync
