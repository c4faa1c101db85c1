#include "daemon/reading/row_lookup.h"

#include "core/events/parse.h"
#include "core/model/row_keys.h"
#include "daemon/reading/listing.h"

namespace cellsync {

StatusOr<Address> ReadAddress(const Table& table, const Json& key, Row& columns) {
  Address address;
  if (const Fault fault = ParseAddress(table, key, address, columns))
    return Invalid("{}", fault->message);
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
  CO_ASSIGN_OR_RETURN(const auto rows, co_await reader.Rows(table, keys));
  // The row may have given the value up between the two reads.
  const bool stale = rows[0] && address.unique &&
                     UniqueValue(table, table.uniques[*address.unique], rows[0]) != address.text;
  co_return stale ? PackedRow() : rows[0];
}

Status NoRowAt(const Table& table, const Address& address) {
  return AnswerIsNo("not found: {} has no row {}", table.name, Quoted(AsField(address.text)));
}

Task<StatusOr<std::vector<PackedRow>>> OwnedRows(CacheReader& reader, const Table& table,
                                                 std::string owner_key) {
  const std::vector<ForeignKey>& keys = reader.Tables().foreign_keys;
  const size_t ownership =
      *std::ranges::find_if(table.foreign_keys, [&](size_t id) { return keys[id].is_ownership; });
  const std::vector<std::string> owners = {std::move(owner_key)};
  Candidates found;
  reader.ForgetMovedBuckets();
  for (bool has_moved = true; has_moved;) {
    Listing listing(reader, table);
    CO_RETURN_IF_ERROR(co_await listing.AddReferrers(keys[ownership], owners));
    CO_ASSIGN_OR_RETURN(found, co_await listing.Rest());
    has_moved = reader.TakeMovedBuckets().test(BucketOf(table, owners[0]));
  }
  std::vector<PackedRow> rows;
  while (rows.size() < found.keys.size()) {
    CO_ASSIGN_OR_RETURN(auto more,
                        co_await reader.Rows(table, std::span(found.keys).subspan(rows.size())));
    std::ranges::move(more, std::back_inserter(rows));
  }
  std::erase_if(rows, [](const PackedRow& row) { return !row; });
  co_return rows;
}

}  // namespace cellsync
