// Single rows, and the rows of one owner.
#pragma once

#include "core/values/json.h"
#include "daemon/reading/cache_reader.h"

namespace cellsync {

// `key` is as in an op. `columns` becomes the values that it gives.
StatusOr<Address> ReadAddress(const Table& table, const Json& key, Row& columns);
// No row if there is none.
Task<StatusOr<PackedRow>> FindRow(CacheReader& reader, const Table& table, const Address& address);
Status NoRowAt(const Table& table, const Address& address);

Task<StatusOr<std::vector<PackedRow>>> OwnedRows(CacheReader& reader, const Table& table,
                                                 std::string owner_key);

}  // namespace cellsync
