#pragma once

#include "core/keyspace/amendment.h"
#include "core/model/row_keys.h"
#include "core/redis/writer.h"

namespace cellsync {

// What one of TableWork's passes writes for a row, apart from the counters.
inline void WriteWork(const Table& table, const TableWork& pass, const Row& row, Writer& writer) {
  const std::string key = RowKey(table, row);
  if (pass.rows == TableWork::Rows::kRewrite) writer.RewriteRow(table, key, row);
  if (pass.rows != TableWork::Rows::kLoad) {
    writer.WriteDerived(pass.derived, key, row);
  } else if (pass.only_resident) {
    writer.WriteResident(table, key, {}, row);
  } else {
    writer.WriteRow(table, key, {}, row);
  }
}

}  // namespace cellsync
