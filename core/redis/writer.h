// Turns changes into each server's commands.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/journal/parts.h"
#include "core/keyspace/keys.h"
#include "core/placement/placement.h"
#include "core/resp/write_set.h"

namespace cellsync {

class Writer {
 public:
  Writer(const Model& model, const Placement& placement)
      : model_(model), placement_(placement), keys_(model), servers_(placement.Servers().servers) {}

  // All but its ids, which IdWriter writes. The placement is the one before the entry.
  void WritePart(const Part& part);

  // A row with all that follows from it alone: key set, finder, unique values and indexes. Each row
  // is written at most once, and `before` and `after` differ.
  void WriteRow(const Table& table, const std::string& key, RowView before, RowView after);
  // The two halves of that: what comes and goes with a resident row, and what a cold row has too,
  // which is its count and its entries in declared indexes.
  void WriteResident(const Table& table, const std::string& key, RowView before, RowView after);
  void WriteLasting(const Table& table, const std::string& key, RowView before, RowView after);
  void WriteTombstone(const Table& table, const std::string& key, bool is_there);
  void WriteCount(const Table& table, int64_t added_rows) { added_rows_[table.id] += added_rows; }
  void WriteFlushed(int64_t offset);
  // For a row that is there already: its value anew, and what `table` derives from it.
  void RewriteRow(const Table& table, const std::string& key, RowView row);
  void WriteDerived(const Table& table, const std::string& key, RowView row);
  void WriteTally(const Tally& tally);
  void WriteSequence(size_t sequence, int64_t last);
  // What common says of the installation, apart from its rows.
  void WriteDescription(const std::string& schema_json);

  // Each server keeps the placement that goes with its position.
  void WriteBuckets(const Buckets& buckets);

  // By server.
  std::vector<Commands> Finish();

 private:
  struct RowChange {
    const Table& table;
    const std::string& key;
    RowView before;
    RowView after;
    WriteSet& home;
  };

  WriteSet& Common() { return servers_[placement_.Servers().common]; }
  RowChange ChangeOf(const Table& table, const std::string& key, RowView before, RowView after) {
    return {.table = table,
            .key = key,
            .before = before,
            .after = after,
            .home = servers_[placement_.ServerOf(table, key)]};
  }
  void WriteChange(const Change& first, const Change& last);
  void WriteFamily(const Family& family, bool arrives);
  void WriteBuilding(const Entry& entry);
  void Refresh(const Change& row);
  // Whether an index, a unique constraint or a foreign key is left out.
  bool Skips(bool is_unbuilt) const {
    return model_.Omits(is_unbuilt) || (is_refreshing_ && !is_unbuilt);
  }
  void WriteResident(const RowChange& change);
  void WriteLasting(const RowChange& change);
  void WriteMove(const Move& move, const Entry& entry);
  void WriteValue(const RowChange& change);
  void WriteIndexes(const RowChange& change);
  void WriteHash(const RowChange& change);
  void WriteField(const RowChange& change);
  void WriteExistence(const RowChange& change);
  void WriteUniqueValues(const RowChange& change);
  void WriteKeptValues(const Absorbed& absorbed);
  void WriteReferences(const RowChange& change);
  void WriteNotice(const Change& first, const Change& last, uint64_t seq);
  void WriteRanking(const RowChange& change, const Grouping& index);
  void WriteSetIndex(const RowChange& change, const Grouping& index);
  void WriteSortedIndex(const RowChange& change, const Grouping& index, size_t order);

  const Model& model_;
  const Placement& placement_;
  const Keys keys_;
  std::vector<WriteSet> servers_;
  // Kept between rows for their buffers.
  Arguments fields_;
  std::string row_name_;
  bool is_refreshing_ = false;
  // The names of the indexes without `by`, which every row of a table would spell again.
  std::map<const Grouping*, std::string> whole_indexes_;
  std::map<size_t, int64_t> added_rows_;
  // Whether each owner that was touched has a map or set in the end, by table. Not for moves.
  std::map<std::pair<size_t, std::string>, bool> owners_;
};

}  // namespace cellsync
