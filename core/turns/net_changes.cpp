#include "core/turns/net_changes.h"

#include "core/model/row_keys.h"

namespace cellsync {

void NetChanges::Add(const Table& table, PackedRow row, int64_t count) {
  auto& versions = versions_[{table.id, RowKey(table, row)}];
  const auto same = std::ranges::find(versions, row, &Version::row);
  if (same == versions.end()) {
    versions.push_back({.row = std::move(row), .count = count});
    return;
  }
  same->count += count;
  if (same->count == 0) versions.erase(same);
}

StatusOr<std::vector<Change>> NetChanges::Finish() && {
  std::vector<Change> changes;
  for (auto& [name, versions] : versions_) {
    if (versions.empty()) continue;
    Change& change = changes.emplace_back(Change{.table = name.first, .key = name.second});
    for (Version& version : versions) {
      PackedRow& side = version.count < 0 ? change.before : change.after;
      if (side || std::abs(version.count) > 1) {
        return Unsafe(
            "row {} of {} was also changed outside the last turn; run `cellsync reset --from "
            "stored`",
            Quoted(name.second), model_.tables[name.first].name);
      }
      side = std::move(version.row);
    }
  }
  return changes;
}

}  // namespace cellsync
