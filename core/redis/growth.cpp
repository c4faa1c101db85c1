#include "core/redis/growth.h"

namespace cellsync {
namespace {

constexpr size_t kMostKeyBytes = 200;
constexpr size_t kMostMemberBytes = 150;

size_t GrowthOf(const Table& table, const Change& change) {
  if (!change.after || table.is_only_in_postgres) return 0;
  const size_t bytes = change.after.Bytes();
  if (change.before) return 2 * (bytes - std::min(bytes, change.before.Bytes()));
  const size_t members = table.indexes.size() + table.uniques.size() + table.foreign_keys.size();
  return kMostKeyBytes + (members * kMostMemberBytes) + (2 * bytes);
}

}  // namespace

size_t GrowthOf(const Model& model, const Entry& entry) {
  size_t bytes = 0;
  for (const Change& change : entry.changes) bytes += GrowthOf(model.tables[change.table], change);
  for (const Family& family : entry.loaded) {
    for (const Change& row : family.rows) bytes += GrowthOf(model.tables[row.table], row);
  }
  for (const Remembered& id : entry.outcomes)
    bytes += kMostKeyBytes + id.id.size() + id.outcome.size();
  return bytes;
}

}  // namespace cellsync
