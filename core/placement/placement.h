// Which server holds what.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/model.h"

namespace cellsync {

// A bucket goes to another cell.
struct Move {
  size_t bucket = 0;
  std::string from;
  std::string to;
};

// A bit for each cell. Several can share one, which only makes more outcomes wait.
using CellSet = uint64_t;
constexpr CellSet kAllCells = ~CellSet{0};

// Which roles share a server. Servers are numbered from 0, and each is one follower.
struct Topology {
  struct Cell {
    size_t server = 0;
    std::string address;  // Without credentials.
  };

  size_t servers = 1;
  size_t common = 0;
  size_t finder = 0;
  std::map<std::string, Cell> cells{};

  // Such as "common,finder" or "2".
  std::string RolesOf(size_t server) const;
  // The groups in which an entry is applied: cells, then the finder, then common. For a move, the
  // new cell and then the finder come first, so a reader who asks the finder again never misses.
  std::vector<std::vector<size_t>> Phases(const std::optional<Move>& move = {}) const;
  // Events can go on without such a server.
  bool HasOnlyCells(size_t server) const { return server != common && server != finder; }
  CellSet CellsOn(size_t server) const;
  // Whether it has every cell that is named.
  bool Knows(const std::vector<std::string>& names) const;
  bool CanApply(const std::optional<Move>& move) const {
    return !move || Knows({move->from, move->to});
  }
};

constexpr size_t kBuckets = 1024;

// The cell of each bucket.
using Buckets = std::vector<std::string>;

Buckets DealBuckets(const std::vector<std::string>& cells);
// The fewest moves after which these cells have even shares: bucket to cell.
std::map<size_t, std::string> PlanMoves(const Buckets& buckets,
                                        const std::vector<std::string>& cells);
// As Redis holds them.
std::string BucketsText(const Buckets& buckets);
Buckets ParseBuckets(std::string_view text);
size_t BucketOf(const Table& table, std::string_view row_key);

class Placement {
 public:
  // Every cell in `buckets` is in `topology`.
  Placement(const Topology& topology, Buckets buckets);

  // Follows an entry's move, if it has one.
  void Advance(const std::optional<Move>& move);

  const Topology& Servers() const { return topology_; }
  const Buckets& AllBuckets() const { return buckets_; }
  const std::string& CellOf(const Table& table, std::string_view row_key) const {
    return buckets_[BucketOf(table, row_key)];
  }
  size_t ServerOf(const Table& table, std::string_view row_key) const {
    return table.on_common ? topology_.common : servers_[BucketOf(table, row_key)];
  }
  CellSet CellSetOf(const Table& table, std::string_view row_key) const;

 private:
  const Topology& topology_;
  Buckets buckets_;
  std::vector<size_t> servers_;
};

// Every server that may hold rows of the table, once each.
std::vector<size_t> ServersOf(const Topology& topology, const Table& table);

}  // namespace cellsync
