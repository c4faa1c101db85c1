// What Redis needs in order to go from one schema to the next, and no more.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/model/model.h"
#include "core/model/schema.pb.h"

namespace cellsync {

// What to write for each row of a table.
struct TableWork {
  enum class Rows : uint8_t { kKeep, kRewrite, kLoad };

  static TableWork Whole(const Table& table);
  bool Any() const;
  // The same work as passes over the table. One with cold rows has up to two.
  std::vector<TableWork> Passes() const;

  Rows rows = Rows::kKeep;
  // The table with only those indexes, unique constraints and foreign keys that are to be built.
  Table derived;
  std::vector<size_t> counters{};
  bool only_resident = false;  // Then loading leaves the count and the declared indexes out.
};

// What may have changed in PostgreSQL without Redis, beyond what two schemas show.
struct Doubts {
  std::vector<std::string> tables{};                       // Or partitions, by their names in SQL.
  std::map<std::string, std::set<std::string>> columns{};  // By table.
};

class Amendment {
 public:
  static StatusOr<Amendment> Between(const schema::Schema& before, const schema::Schema& after,
                                     const Doubts& doubts);

  // The later schema, with all this marked as still to be built.
  schema::Schema AsUnbuilt(schema::Schema after) const;

  const std::vector<std::string>& Steps() const { return steps_; }
  // False if something that readers use has to be deleted and built again under the same name.
  bool KeepsReaders() const { return keeps_readers_; }
  bool DeletesKeys() const { return !stale_tables_.empty() || !stale_stems_.empty(); }
  bool IsStale(const std::string& key) const;
  // `table` is of the later schema.
  const TableWork& WorkOn(const Table& table) const { return work_[table.id]; }
  // The tables with `evict_after` whose resident rows stay so. Any other starts cold.
  const std::vector<std::string>& KeptResident() const { return kept_resident_; }
  // Whether a table of the earlier schema goes, or gets other columns.
  bool Reshapes(const std::string& table) const { return reshaped_.contains(table); }

 private:
  void AddTable(const Model& after, const Table& table, const Table* old, bool numbered,
                bool is_sure);
  void AmendTable(const Model& after, const Table& old, const Table& table, bool numbered);

  Model before_;
  Model after_;
  std::vector<TableWork> work_;
  std::set<std::string> stale_tables_;
  std::set<std::string> reshaped_;
  // A key, and whether the keys that go on from it with ':' are meant too.
  std::map<std::string, bool> stale_stems_;
  std::vector<std::string> kept_resident_;
  std::vector<std::string> steps_;
  bool keeps_readers_ = true;
};

// Tells which keys have to go before a model's unbuilt parts can be filled.
class StaleKeys {
 public:
  StaleKeys(const Model& model, std::vector<Model> former);

  bool Contains(const std::string& key) const;

 private:
  const Model& model_;
  const std::vector<Model> former_;
  std::map<std::string, bool> whole_stems_;  // As Amendment's stale ones.
};

}  // namespace cellsync
