// Reads Redis as an application does: through the finder, and only from servers that are ready.
#pragma once

#include <bitset>
#include <functional>
#include <string>
#include <vector>

#include "core/base/read_pace.h"
#include "core/events/event.h"
#include "daemon/stores/stores.h"

namespace cellsync {

class CacheReader {
 public:
  static constexpr size_t kRowsAtOnce = 1000;

  CacheReader(Scope& scope, const Config& config, Followers& servers)
      : scope_(scope), config_(config), servers_(servers) {}

  // Reads the model from common, so that PostgreSQL is not needed.
  Task<Status> Open();
  const Model& Tables() const { return model_; }
  const Topology& Servers() const { return config_.topology; }

  // Called with each batch of commands before it is sent.
  void Explain(std::function<void(const std::string& roles, const Commands&)> listener) {
    explain_ = std::move(listener);
  }

  // The buckets on whose cell the servers have disagreed, or changed their minds, since the last
  // call. A listing may have missed their rows.
  std::bitset<kBuckets> TakeMovedBuckets();

  // Unavailable unless the server is ready both before and after.
  Task<StatusOr<Replies>> Ask(size_t server, const Commands& commands);
  // One request for each server, sent side by side.
  Task<StatusOr<std::vector<Replies>>> AskAll(const std::vector<Commands>& requests);

  // The server of each row's key, or of its owner's; unset if the finder does not know it.
  Task<StatusOr<std::vector<std::optional<size_t>>>> Locate(const Table& table,
                                                            const std::vector<std::string>& keys);
  // The rows of the first keys, as many as fit one round and at least one. No row for a key that
  // has none. `hints` says where to look first, if it is not empty.
  Task<StatusOr<std::vector<PackedRow>>> Rows(const Table& table, std::span<const std::string> keys,
                                              std::span<const std::optional<size_t>> hints);
  // The row key that has each unique value.
  Task<StatusOr<std::vector<Value>>> Owners(const Table& table, const Unique& unique,
                                            const std::vector<std::string>& values);

 private:
  Task<Status> AskInto(size_t server, const Commands& commands, Replies& replies);

  // None if the first did not fit beside the others.
  Task<StatusOr<std::vector<PackedRow>>> TryRows(const Table& table,
                                                 const std::vector<std::string>& keys,
                                                 std::vector<std::optional<size_t>> hints,
                                                 ReadPace& pace);

  void NoteBuckets(const std::string& text);

  Scope& scope_;
  const Config& config_;
  Followers& servers_;
  Model model_;
  std::optional<std::string> buckets_;
  std::bitset<kBuckets> moved_;
  std::map<size_t, ReadPace> paces_;  // By table.
  std::function<void(const std::string&, const Commands&)> explain_;
};

}  // namespace cellsync
