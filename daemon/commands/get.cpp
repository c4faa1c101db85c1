#include "core/events/parse.h"
#include "core/model/row_keys.h"
#include "daemon/commands/commands.h"
#include "daemon/reading/cache_reader.h"
#include "daemon/reading/row_printer.h"

namespace cellsync {
namespace {

StatusOr<Address> ReadKey(const Table& table, const std::string& key) {
  JsonParser parser;
  const auto parsed = parser.Parse(key, kMaxNesting);
  const Json text{.shape = Json::Shape::kString, .text = key};
  Address address;
  Row columns;
  const Fault fault =
      ParseAddress(table, parsed.ok() && (*parsed)->IsObject() ? **parsed : text, address, columns);
  if (fault) return Invalid("{}", fault->message);
  if (address.by_postgres != nullptr)
    return Invalid("only PostgreSQL can search {}; give the row's key",
                   Quoted(address.by_postgres->name));
  return address;
}

Task<StatusOr<PackedRow>> FindRow(CacheReader& reader, const Table& table, const Address& address) {
  std::vector<std::string> keys = {address.text};
  if (address.unique) {
    CO_ASSIGN_OR_RETURN(const auto owners,
                        co_await reader.Owners(table, table.uniques[*address.unique], keys));
    const Value& owner = owners.at(0);
    if (!owner) co_return PackedRow();
    keys = {*owner};
  }
  const std::vector<std::optional<size_t>> no_hints;
  CO_ASSIGN_OR_RETURN(const auto rows, co_await reader.Rows(table, keys, no_hints));
  // The row may have given the value up between the two reads.
  const bool stale = rows[0] && address.unique &&
                     UniqueValue(table, table.uniques[*address.unique], rows[0]) != address.text;
  co_return stale ? PackedRow() : rows[0];
}

}  // namespace

Task<Status> GetCommand(Context& context, const std::string& table_name, const std::string& key) {
  CacheReader reader(context);
  CO_RETURN_IF_ERROR(co_await reader.Open());
  const Table* table = reader.Tables().FindTable(table_name);
  if (table == nullptr) co_return Invalid("{}", reader.Tables().NoSuchTable(table_name));
  if (table->is_only_in_postgres) co_return Invalid("{}", table->NotInRedis());
  CO_ASSIGN_OR_RETURN(const Address address, ReadKey(*table, key));
  CO_ASSIGN_OR_RETURN(const PackedRow row, co_await FindRow(reader, *table, address));
  if (!row)
    co_return AnswerIsNo("not found: {} has no row {}", table->name, Quoted(AsField(address.text)));
  RowPrinter printer(table->columns, context.json);
  printer.Add(row.Unpacked());
  printer.Finish();
  co_return OkStatus();
}

}  // namespace cellsync
