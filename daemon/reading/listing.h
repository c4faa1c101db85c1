// Row keys from sets and hashes, page by page. It never walks a server's keyspace. Those of cold
// rows come from PostgreSQL, and last, so that a row which is evicted meanwhile is not missed.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "daemon/reading/cache_reader.h"

namespace cellsync {

// Row keys, each with the server that listed it.
struct Candidates {
  std::vector<std::string> keys;
  std::vector<std::optional<size_t>> servers;
  std::vector<Row> rows;  // Only from a ranking that has their columns.

  void Add(std::string key, size_t server) {
    keys.push_back(std::move(key));
    servers.emplace_back(server);
  }
};

class Listing {
 public:
  Listing(CacheReader& reader, const Table& table)
      : reader_(reader), table_(table), keys_(reader.Tables()) {}

  void AddWholeTable();
  // A set of row keys, on every server that has rows of the table.
  void AddSet(const std::string& name);
  Task<Status> AddReferrers(const ForeignKey& key, const std::vector<std::string>& referents);

  bool Done() const {
    return found_early_.keys.empty() && open_.empty() && cold_referents_.empty() &&
           !lists_cold_table_;
  }
  // May be empty before the end, and may repeat a key.
  Task<StatusOr<Candidates>> Next();
  // All the rest, each once.
  Task<StatusOr<Candidates>> Rest();

 private:
  enum class Holds : uint8_t { kRowKeys, kOwners, kFields };

  struct Cursor {
    Holds holds;
    size_t server;
    std::string name;
    std::string owner{};
    std::string place = "0";
  };

  Task<Status> AddOwned(const ForeignKey& key, const std::vector<std::string>& owners);
  void Ask(const Cursor& cursor, Commands& commands) const;
  void Take(Cursor cursor, Reply page, Candidates& found);
  Task<StatusOr<Candidates>> NextCold();

  CacheReader& reader_;
  const Table& table_;
  const Keys keys_;
  std::deque<Cursor> open_;
  Candidates found_early_;
  const ForeignKey* cold_key_ = nullptr;
  std::vector<std::string> cold_referents_;
  bool lists_cold_table_ = false;
  std::unique_ptr<KeyCursor> cold_table_;
};

}  // namespace cellsync
