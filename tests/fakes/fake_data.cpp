#include "tests/fakes/fake_data.h"

#include "core/model/row_keys.h"
#include "core/turns/net_changes.h"

namespace cellsync {

int64_t PlaceOf(const Change& change) {
  return (ToNumber(OwnerKey(change.key)).value_or(0) * 4) + static_cast<int64_t>(change.table);
}

void Put(Tables& tables, const Change& change, const PackedRow& row) {
  tables[change.table].erase(change.key);
  if (row) tables[change.table][change.key] = row.Unpacked();
}

bool FakeData::IsInRedis(const Table& table, std::string_view row_key) const {
  return !table.family ||
         resident.contains({*table.family, std::string(FamilyKey(table, row_key))});
}

std::vector<std::string> FakeData::Tombstones(const Table& head) const {
  std::vector<std::string> keys;
  for (const auto& [table, key] : resident) {
    if (table == head.id && !tables[table].contains(key)) keys.push_back(key);
  }
  return keys;
}

std::vector<Change> FakeData::NetInbox(const Model& model, int64_t after, int64_t through) const {
  NetChanges net(model);
  // Backwards, since their order must not matter.
  for (auto change = inbox.rbegin(); change != inbox.rend(); ++change) {
    if (PlaceOf(*change) <= after || PlaceOf(*change) > through) continue;
    if (change->before) net.Add(model.tables[change->table], change->before, -1);
    if (change->after) net.Add(model.tables[change->table], change->after, 1);
  }
  return std::move(net).Finish().value();
}

Tables FakeData::TablesAtPosition(const Model& model) const {
  Tables undone = tables;
  if (!stored.turn) return undone;
  for (const Change& change : NetInbox(model, stored.turn->absorbed_through, INT64_MAX))
    Put(undone, change, change.before);
  return undone;
}

}  // namespace cellsync
