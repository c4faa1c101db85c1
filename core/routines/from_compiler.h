#pragma once

#include "core/routines/builder.h"

namespace cellsync::routine {

// The sources of one query, and the names that they bring into scope for as long as this lasts.
class FromCompiler {
 public:
  FromCompiler(Builder& builder, Query& query);
  ~FromCompiler();
  FromCompiler(const FromCompiler&) = delete;
  FromCompiler& operator=(const FromCompiler&) = delete;

  // Only brings its columns into scope, in new slots.
  StatusOr<const Table*> AddRange(const PgQuery__RangeVar& relation);
  // Of an UPDATE or a DELETE. It comes first.
  StatusOr<const Table*> AddTarget(const PgQuery__RangeVar& relation);
  Status AddItems(std::span<SqlNode* const> items);
  // For a function such as unnest() among the outputs of a SELECT that has no FROM.
  StatusOr<Field> AddOutputOfRows(const PgQuery__FuncCall& call);
  // `where` may be null.
  Status Finish(const SqlNode* where);

  std::vector<Range>& Ranges() { return ranges_; }

 private:
  Status AddItem(const SqlNode& item, size_t first_of_join);
  Status AddTable(const PgQuery__RangeVar& relation);
  Status AddJoin(const PgQuery__JoinExpr& join, size_t first_of_join);
  Status AddFunction(const PgQuery__RangeFunction& item);
  Status AddCall(const PgQuery__FuncCall& call, const PgQuery__Alias* alias);
  Status AddSubquery(const PgQuery__RangeSubselect& item);
  Status AddSource(Source source, Range range, const PgQuery__Alias* alias);
  StatusOr<std::vector<Expression>> JoinConditions(const PgQuery__JoinExpr& join,
                                                   size_t first_of_join);
  void HideBefore(size_t count);

  Builder& builder_;
  Query& query_;
  std::vector<Range>& ranges_;
  Query* const outer_aggregating_;
  const size_t outer_first_slot_;
  size_t targets_ = 0;
  std::vector<Expression> conditions_;
};

}  // namespace cellsync::routine
