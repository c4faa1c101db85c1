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
  ReadRoutes(const ApiConfig& config, Readers& readers) : config_(config), readers_(readers) {}

  Task<StatusOr<HttpAnswer>> GetRow(const Token& token, const HttpExchange& request,
                                    CacheReader& reader);
  Task<StatusOr<HttpAnswer>> PostQuery(const Token& token, const HttpExchange& request,
                                       CacheReader& reader);

 private:
  StatusOr<QueryPlan> Plan(const Token& token, const HttpExchange& request, const Model& model);
  StatusOr<const SqlSyntax*> Parsed(std::string_view sql);

  const ApiConfig& config_;
  Readers& readers_;
  JsonParser parser_;
  TextMap<SqlSyntax> parsed_;
  size_t parsed_bytes_ = 0;  // Of their SQL.
};

}  // namespace cellsync
