// Row keys from sets and hashes, page by page. It never walks a server's keyspace.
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

  bool Done() const { return open_.empty(); }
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

  void Take(Cursor cursor, Reply page, Candidates& found);

  CacheReader& reader_;
  const Table& table_;
  const Keys keys_;
  std::deque<Cursor> open_;
};

}  // namespace cellsync
