// Reads Redis as an application does: through the finder, and only from servers that are ready.
// It needs PostgreSQL only for cold rows.
#pragma once

#include <bitset>
#include <functional>
#include <string>
#include <vector>

#include "connectors/postgres/cold_rows.h"
#include "connectors/postgres/key_cursor.h"
#include "core/base/read_pace.h"
#include "core/events/event.h"
#include "daemon/context/context.h"
#include "daemon/reading/shared_rounds.h"

namespace cellsync {

class CacheReader {
 public:
  static constexpr size_t kRowsAtOnce = 1000;
  // For a server that is behind another store.
  static constexpr absl::Duration kPoll = absl::Milliseconds(2);
  static constexpr absl::Duration kPatience = absl::Seconds(5);

  struct Placed {
    std::string buckets;  // As Redis holds them.
    Placement placement;
  };
  // What common says of the tables. Readers can share it.
  struct Description {
    Model model;
    uint64_t epoch = 0;  // 0 during a migration.
    bool is_file_older = false;
    std::shared_ptr<const Placed> placed;  // As the last server that was looked at has them.
  };

  // With `known`, it needs no Open, and a read is a surprise once a migration has outdated that.
  explicit CacheReader(Context& context, std::shared_ptr<Description> known = nullptr)
      : context_(context),
        scope_(context.scope),
        config_(context.config),
        servers_(context.RedisServers()),
        checks_epoch_(known != nullptr),
        description_(known ? std::move(known) : std::make_shared<Description>()),
        model_(description_->model) {}

  // Reads the model from common, so that PostgreSQL is not needed.
  Task<Status> Open();
  const std::shared_ptr<Description>& Described() const { return description_; }
  // After Open: as if it had been given the description.
  void HoldToEpoch() { checks_epoch_ = description_->epoch != 0; }
  // Reads nothing else.
  Task<Status> CheckDescription();
  const Model& Tables() const { return model_; }
  const Topology& Servers() const { return config_.topology; }

  // Called with each batch of commands before it is sent.
  void Explain(std::function<void(const std::string& roles, const Commands&)> listener) {
    explain_ = std::move(listener);
    WishForNothing();
  }
  // Told of the memory that each reply takes. Its error ends the read.
  using Meter = std::function<Status(size_t bytes)>;
  void SetMeter(const Meter& meter) { meter_ = &meter; }
  void Share(SharedRounds& rounds) { rounds_ = &rounds; }
  // For other memory that the read needs.
  Status Spend(size_t bytes) const { return meter_ != nullptr ? (*meter_)(bytes) : OkStatus(); }
  // Otherwise the daemon is asked to load the first cold rows that are read.
  void WishForNothing() { wishes_left_ = 0; }

  // The buckets on whose cell the servers have disagreed, or changed their minds, since the last
  // call. A listing may have missed their rows.
  [[nodiscard]] std::bitset<kBuckets> TakeMovedBuckets();
  void ForgetMovedBuckets() { (void)TakeMovedBuckets(); }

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
  Task<StatusOr<std::vector<PackedRow>>> Rows(const Table& table,
                                              std::span<const std::string> keys) {
    return Rows(table, keys, {});
  }
  // The row key that has each unique value.
  Task<StatusOr<std::vector<Value>>> Owners(const Table& table, const Unique& unique,
                                            const std::vector<std::string>& values);

  // Returns once the first server has every entry that the second has now.
  Task<Status> AwaitServer(size_t server, size_t leader);
  size_t HomeOf(const Table& table, std::string_view row_key) const {
    return description_->placed->placement.ServerOf(table, row_key);
  }

  // The rest is for tables with cold rows, and is in cache_reader_cold.cpp.

  struct Sight {
    size_t server = 0;
    bool is_resident = false;  // If not, the reply says nothing.
    Reply reply;
  };
  using Question = std::function<void(const std::string& key, Commands& commands)>;
  // Runs the one command that `question` adds for each key, in one transaction with the test of
  // whether the key's family is resident.
  Task<StatusOr<std::vector<Sight>>> Look(const Table& table, const std::vector<std::string>& keys,
                                          const Question& question,
                                          std::optional<Position> not_before = {});
  // These have every row that was cold when Redis was last asked, and some that are stale.
  Task<StatusOr<FoundKeys>> FindCold(const FactId& like, const std::vector<std::string>& texts);
  Task<StatusOr<std::unique_ptr<KeyCursor>>> ListCold(const Table& table,
                                                      const std::string& condition);
  // Asks the daemon to load these families. Returns how many wishes it has yet to take.
  Task<StatusOr<int64_t>> Wish(const Table& head, const std::vector<std::string>& keys);
  Task<StatusOr<int64_t>> CountOpenWishes();

 private:
  Task<Status> AskInto(size_t server, const Commands& commands, Replies& replies);

  // None if the first did not fit beside the others.
  Task<StatusOr<std::vector<PackedRow>>> TryRows(const Table& table,
                                                 const std::vector<std::string>& keys,
                                                 std::vector<std::optional<size_t>> hints,
                                                 ReadPace& pace);

  // For a table whose rows Redis has in an earlier shape.
  Task<StatusOr<std::vector<PackedRow>>> TryStoredRows(const Table& table,
                                                       std::vector<std::string> keys,
                                                       ReadPace& pace);
  // Returns once PostgreSQL has every entry that common has now.
  Task<Status> AwaitPostgres();

  Status NoteMarks(const Follower& follower, const Replies& marks, const Standing& standing);
  void NoteBuckets(const std::string& text);
  Status NotePlacement(const std::string& buckets);
  Status CheckReplies(const Follower& follower, const Replies& replies) const;

  Task<StatusOr<Standing>> LookOn(size_t server, const Table& table,
                                  const std::vector<std::string>& keys,
                                  const std::vector<size_t>& places, const Question& question,
                                  std::vector<Sight>& sights);
  Task<StatusOr<std::vector<PackedRow>>> TryFamilyRows(const Table& table,
                                                       std::vector<std::string> keys,
                                                       ReadPace& pace);
  Task<StatusOr<Position>> ReadCold(const Table& table, const std::vector<std::string>& keys,
                                    TextMap<PackedRow>& rows);
  Status CheckFlushed(const Position& position) const;
  void ExplainCold(std::string_view what, const Table& table,
                   const std::vector<std::string>& texts) const;
  Task<Status> WishIfFewAreOpen(const Table& head, const std::vector<std::string>& keys);

  Context& context_;

  Scope& scope_;
  const Config& config_;
  Followers& servers_;
  bool checks_epoch_;
  const std::shared_ptr<Description> description_;
  const Model& model_;
  const Meter* meter_ = nullptr;
  SharedRounds* rounds_ = nullptr;
  uint64_t last_epoch_ = 0;
  std::optional<std::string> buckets_;
  std::bitset<kBuckets> moved_;
  int64_t flushed_ = 0;
  size_t wishes_left_ = kRowsAtOnce;
  std::map<size_t, ReadPace> paces_;  // By table.
  std::function<void(const std::string&, const Commands&)> explain_;
};

}  // namespace cellsync
