#include "daemon/commands/commands.h"
#include "daemon/reading/row_lookup.h"
#include "daemon/reading/row_printer.h"

namespace cellsync {
namespace {

StatusOr<Address> ReadKey(const Table& table, const std::string& key) {
  JsonParser parser;
  const auto parsed = parser.Parse(key, kMaxNesting);
  const Json text{.shape = Json::Shape::kString, .text = key};
  Row columns;
  return ReadAddress(table, parsed.ok() && (*parsed)->IsObject() ? **parsed : text, columns);
}

}  // namespace

Task<Status> GetCommand(Context& context, const std::string& table_name, const std::string& key) {
  CacheReader reader(context);
  CO_RETURN_IF_ERROR(co_await reader.Open());
  CO_ASSIGN_OR_RETURN(const Table* const table, reader.Tables().TableInRedis(table_name));
  CO_ASSIGN_OR_RETURN(const Address address, ReadKey(*table, key));
  CO_ASSIGN_OR_RETURN(const PackedRow row, co_await FindRow(reader, *table, address));
  if (!row) co_return NoRowAt(*table, address);
  RowPrinter printer(table->columns, context.json);
  printer.Add(row.Unpacked());
  printer.Finish();
  co_return OkStatus();
}

}  // namespace cellsync
