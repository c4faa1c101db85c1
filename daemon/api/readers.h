// Gives requests their readers, which share one description of the tables.
#pragma once

#include "connectors/http/server.h"
#include "daemon/reading/cache_reader.h"

namespace cellsync {

class Readers : public Pinned {
 public:
  using Work = std::function<Task<StatusOr<HttpAnswer>>(CacheReader& reader)>;

  explicit Readers(Context& context)
      : context_(context), rounds_(context.scope, OwnKeys(context.config.wanted.prefix())) {}

  // Runs `work` again, on a new description, if a migration has outdated the one that it had.
  Task<StatusOr<HttpAnswer>> Run(const Work& work);
  // As `reader.Rows` for one key, but in one round with all that ask in the same turn of the loop.
  Task<StatusOr<PackedRow>> Row(CacheReader& reader, const Table& table, std::string key);

 private:
  struct Batch {
    std::vector<std::string> keys;
    std::vector<Future<StatusOr<PackedRow>>> rows;
  };
  // Cold rows go in batches of their own, so that no other waits for PostgreSQL.
  enum class Lane : uint8_t { kFirst, kCold };

  Task<StatusOr<PackedRow>> Join(CacheReader& reader, const Table& table, Lane lane,
                                 const std::string& key);
  static Task<Status> ReadResident(CacheReader& reader, const Table& table, const Batch& batch);
  static Task<Status> ReadAll(CacheReader& reader, const Table& table, const Batch& batch);

  Context& context_;
  SharedRounds rounds_;
  std::shared_ptr<CacheReader::Description> description_;
  size_t bytes_read_ = 0;  // By the readers that are at work.
  std::map<std::pair<const Table*, Lane>, Batch> batches_;
  bool is_reading_cold_ = false;
  Signal cold_lane_free_;
};

}  // namespace cellsync
