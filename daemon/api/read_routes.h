// Rows by key, and queries.
#pragma once

#include "core/query/query_plan.h"
#include "daemon/api/readers.h"
#include "daemon/api/tokens.h"

namespace cellsync {

// The row that a request names: by the segments that follow /v1/ROUTE/TABLE, or by its parameters.
struct NamedRow {
  const Table* table = nullptr;
  Address address{};
  Row columns{};  // Those that were given.
};
StatusOr<NamedRow> RowNamedBy(const HttpExchange& request, const Token& token, const Model& model);

class ReadRoutes : public Pinned {
 public:
  ReadRoutes(Context& context, Readers& readers)
      : scope_(context.scope), config_(context.config.api), readers_(readers) {}

  Task<StatusOr<HttpAnswer>> GetRow(const Token& token, const HttpExchange& request,
                                    CacheReader& reader);
  Task<StatusOr<HttpAnswer>> PostQuery(const Token& token, const HttpExchange& request,
                                       CacheReader& reader);

 private:
  Task<StatusOr<HttpAnswer>> Query(const Token& token, const HttpExchange& request,
                                   CacheReader& reader);
  StatusOr<QueryPlan> Plan(const Token& token, const HttpExchange& request, const Model& model);
  StatusOr<const SqlSyntax*> Parsed(std::string_view sql);

  Scope& scope_;
  const ApiConfig& config_;
  Readers& readers_;
  // Queries that are about to start, with those that wait for the same answer.
  using QueryKey = std::tuple<const Token*, const Model*, std::string_view>;
  std::map<QueryKey, std::vector<Future<StatusOr<HttpAnswer>>>> starting_;
  JsonParser parser_;
  TextMap<SqlSyntax> parsed_;
  size_t parsed_bytes_ = 0;  // Of their SQL.
};

}  // namespace cellsync
