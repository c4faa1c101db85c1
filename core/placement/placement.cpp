#include "core/placement/placement.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <set>

#include "core/model/row_keys.h"

namespace cellsync {

namespace {

uint64_t Checksum(std::string_view text) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size());
}

// Part of the stored format.
CellSet BitOf(const std::string& cell) {
  constexpr uint64_t kBits = 64;
  const std::optional<uint64_t> number = ToNumber<uint64_t>(cell);
  return CellSet{1} << ((number ? *number : Checksum(cell)) % kBits);
}

}  // namespace

CellSet Topology::CellsOn(size_t server) const {
  CellSet set = 0;
  for (const auto& [name, cell] : cells) set |= cell.server == server ? BitOf(name) : 0;
  return set;
}

CellSet Placement::CellSetOf(const Table& table, std::string_view row_key) const {
  return table.on_common || table.is_only_in_postgres ? 0 : BitOf(CellOf(table, row_key));
}

std::string Topology::RolesOf(size_t server) const {
  std::vector<std::string> roles;
  if (server == common) roles.emplace_back("common");
  if (server == finder) roles.emplace_back("finder");
  for (const auto& [name, cell] : cells) {
    if (cell.server == server) roles.push_back(name);
  }
  return fmt::format("{}", fmt::join(roles, ","));
}

std::vector<std::vector<size_t>> Topology::Phases(const std::optional<Move>& move) const {
  std::vector<std::vector<size_t>> phases(1);
  if (move) {
    const size_t first = cells.at(move->to).server;
    phases = {{first}, {}, {}};
    for (size_t server = 0; server < servers; ++server) {
      if (server != first) phases[server == finder ? 1 : 2].push_back(server);
    }
    return phases;
  }
  for (size_t server = 0; server < servers; ++server) {
    if (HasOnlyCells(server)) phases[0].push_back(server);
  }
  if (finder != common) phases.push_back({finder});
  phases.push_back({common});
  return phases;
}

bool Topology::Knows(const std::vector<std::string>& names) const {
  return std::ranges::all_of(names, [&](const std::string& name) { return cells.contains(name); });
}

std::map<size_t, std::string> PlanMoves(const Buckets& buckets,
                                        const std::vector<std::string>& cells) {
  std::map<std::string, int64_t> surplus;
  for (const std::string& cell : buckets) ++surplus[cell];
  // The fullest cells keep the odd buckets.
  std::vector<std::string> by_size = cells;
  std::ranges::stable_sort(by_size, std::greater(),
                           [&](const std::string& cell) { return surplus[cell]; });
  for (size_t i = 0; i < by_size.size(); ++i)
    surplus[by_size[i]] -=
        static_cast<int64_t>((kBuckets / cells.size()) + (i < kBuckets % cells.size() ? 1 : 0));
  std::map<size_t, std::string> moves;
  for (size_t bucket = 0; bucket < kBuckets; ++bucket) {
    if (surplus[buckets[bucket]] <= 0) continue;
    const auto neediest =
        std::ranges::min_element(surplus, {}, [](const auto& cell) { return cell.second; });
    --surplus[buckets[bucket]];
    ++neediest->second;
    moves[bucket] = neediest->first;
  }
  return moves;
}

std::string BucketsText(const Buckets& buckets) {
  return fmt::format("{}", fmt::join(buckets, ","));
}

Buckets ParseBuckets(std::string_view text) {
  const auto cells = Split(text, ',');
  return {cells.begin(), cells.end()};
}

Buckets DealBuckets(const std::vector<std::string>& cells) {
  Buckets buckets(kBuckets);
  for (size_t bucket = 0; bucket < kBuckets; ++bucket)
    buckets[bucket] = cells[bucket % cells.size()];
  return buckets;
}

// Part of the stored format. CRC-32 is linear, so its low bits alone would deal counted keys
// unevenly.
size_t BucketOf(const Table& table, std::string_view row_key) {
  if (table.owner) row_key = OwnerKey(row_key);
  return ((Checksum(row_key) * 0x9E3779B97F4A7C15U) >> 32U) % kBuckets;
}

Placement::Placement(const Topology& topology, Buckets buckets)
    : topology_(topology), buckets_(std::move(buckets)) {
  Require(buckets_.size() == kBuckets);
  for (const std::string& cell : buckets_) servers_.push_back(topology.cells.at(cell).server);
}

void Placement::Advance(const std::optional<Move>& move) {
  if (!move) return;
  buckets_[move->bucket] = move->to;
  servers_[move->bucket] = topology_.cells.at(move->to).server;
}

std::vector<size_t> ServersOf(const Topology& topology, const Table& table) {
  if (table.on_common) return {topology.common};
  std::set<size_t> servers;
  for (const auto& [name, cell] : topology.cells) servers.insert(cell.server);
  return {servers.begin(), servers.end()};
}

}  // namespace cellsync
