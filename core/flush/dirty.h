// The entries past PostgreSQL's position, coalesced.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/place_index.h"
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
  bool cascaded = false;               // As in Change.
  bool partial = false;                // As in Change.
  bool dropped = false;                // Another write does its work.
  std::optional<uint32_t> previous{};  // The same row's write before this one.
};

// What one PostgreSQL transaction stores.
struct Flush {
  Position from;
  Position to;
  std::optional<uint64_t> seq{};
  Cursors cursors{};
  // An entry whose changes PostgreSQL should have already. It comes before the writes.
  std::shared_ptr<const Entry> absorbed{};
  bool accepts_lost_writes = false;  // Those of a lost turn that the journal cannot give back.
  std::vector<RowWrite> writes{};
  size_t changes = 0;  // That the writes stand for.
  size_t rows = 0;
  size_t bytes = 0;
  std::map<size_t, int64_t> sequences{};
  std::map<size_t, std::string> moved{};  // Bucket to cell.
  // Whether each family that has come or gone is resident in the end, by table and key.
  absl::flat_hash_map<std::pair<size_t, std::string>, bool> residence{};
  uint64_t forgotten_through = 0;
  std::vector<Remembered> outcomes{};
  std::vector<uint64_t> owed{};  // As in Entry, but stored after `answered`.
  std::vector<uint64_t> answered{};
  std::vector<Rejected> rejected{};

  bool HasRepeats() const { return !owed.empty() || !answered.empty(); }
};

// Gives each of two consecutive writes of a row the values that only the other has.
void ShareOmitted(RowWrite& first, RowWrite& second);

class Dirty {
 public:
  // PostgreSQL keeps every version of a row or an index entry until the transaction ends, and walks
  // them all at each write. So a flush ends with the entry in which one row or unique value has
  // had `most_churn` structural changes.
  static constexpr uint32_t kMostChurn = 1000;

  Dirty(const Model& model, const Position& stored, uint32_t most_churn = kMostChurn)
      : model_(model), most_churn_(most_churn), flush_{.from = stored, .to = stored} {}

  // What an entry adds to Bytes() if nothing coalesces.
  static size_t MostBytesFor(const Entry& entry);

  void Add(const Step& step);
  // The oldest flush, which is all of it unless one had to be ended.
  Flush Take();

  bool Empty() const { return ended_.empty() && flush_.from == flush_.to; }
  const Position& Reached() const { return flush_.to; }
  bool HasEnded() const { return !ended_.empty(); }
  bool HasRepeats() const { return flush_.HasRepeats(); }
  bool HasAbsorbed() const { return flush_.absorbed != nullptr; }
  bool HasMoves() const { return !flush_.moved.empty(); }
  size_t Rows() const { return ended_rows_ + latest_.Size() + flush_.rows; }
  size_t Bytes() const { return ended_bytes_ + flush_.bytes; }

 private:
  void AddChanges(const std::vector<Change>& changes);
  void AddChange(const Change& change, uint32_t hash);
  void AddResidence(size_t table, const std::string& key, bool is_resident);
  void CountChurn(const RowWrite& write);
  void End();

  const Model& model_;
  const uint32_t most_churn_;
  std::deque<Flush> ended_;
  size_t ended_rows_ = 0;
  size_t ended_bytes_ = 0;
  Flush flush_;
  PlaceIndex latest_;  // Each row's last write.
  // By table, and by row key or unique value.
  absl::flat_hash_map<std::pair<size_t, std::string>, uint32_t> churn_;
  uint32_t worst_churn_ = 0;
};

}  // namespace cellsync
