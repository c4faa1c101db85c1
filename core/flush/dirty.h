// The entries past PostgreSQL's position, coalesced.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/journal/entry.h"

namespace cellsync {

// One row's insert, update or delete. Run in the order of their list, writes break no constraint.
struct RowWrite {
  size_t table = 0;
  std::string key;
  PackedRow before{};
  PackedRow after{};
  // It adds or removes a row, a unique value or a reference, so other rows' writes may depend on
  // it.
  bool structural = false;
  bool cascaded = false;             // As in Change.
  bool dropped = false;              // Another write does its work.
  std::optional<size_t> previous{};  // The same row's write before this one.
};

// What one PostgreSQL transaction stores.
struct Flush {
  Position from;
  Position to;
  std::optional<uint64_t> seq{};
  Cursors cursors{};
  std::vector<RowWrite> writes{};
  size_t changes = 0;  // That the writes stand for.
  std::map<size_t, int64_t> sequences{};
  std::map<size_t, std::string> moved{};  // Bucket to cell.
  uint64_t forgotten_through = 0;
  std::vector<Remembered> outcomes{};
  std::vector<Rejected> rejected{};
};

class Dirty {
 public:
  Dirty(const Model& model, const Position& stored)
      : model_(model), flush_{.from = stored, .to = stored} {}

  // What an entry adds to Bytes() if nothing coalesces.
  static size_t MostBytesFor(const Entry& entry);

  void Add(const Step& step);
  Flush Take();

  bool Empty() const { return flush_.from == flush_.to; }
  bool HasMoves() const { return !flush_.moved.empty(); }
  size_t Rows() const { return latest_.size(); }
  size_t Bytes() const { return bytes_; }

 private:
  void AddChange(const Change& change);

  const Model& model_;
  Flush flush_;
  absl::flat_hash_map<std::pair<size_t, std::string>, size_t> latest_;
  size_t bytes_ = 0;
};

}  // namespace cellsync
