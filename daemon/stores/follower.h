// One Redis server as a follower of the journal. Its position key guards every write.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "config/config.h"
#include "core/journal/entry.h"
#include "core/keyspace/keys.h"
#include "daemon/stores/connectors.h"

namespace cellsync {

// What a server's position key says.
struct Standing {
  Value text{};               // Null on an empty server.
  uint64_t installation = 0;  // 0 if the text does not say.
  // Unset unless the server is at a position, and in the roles that it is meant to have.
  std::optional<Position> position{};
  bool has_old_format = false;  // Nothing can be applied to it before it is upgraded.
  bool rebuilding = false;
  bool ready = false;  // Or partly so.
};

// "Redis (common,finder) at redis://host:6379"
std::string ServerName(const Config& config, size_t server);

// In a patient scope, each method waits for a server that is out of reach.
class Follower : public Pinned {
 public:
  Follower(Connectors& connectors, Scope& scope, const Config& config, size_t server);

  const std::string& Name() const { return name_; }
  size_t Server() const { return server_; }
  // For reads that need no position.
  Redis& Reader() { return *reader_; }

  Task<StatusOr<Standing>> Look();
  // Runs reading commands in one MULTI with the position, which it stores in `standing`.
  Task<StatusOr<Replies>> Read(const Commands& reads, Standing& standing);

  // What the server is sent for one part of an entry.
  struct PartWrites {
    Commands commands;
    bool is_timed = false;
    absl::Duration took{};  // By the server's clock, if it was timed.
  };
  // Applies the step's parts in order, from the first that `step.from` lacks. Safe to repeat. A
  // surprise if the server is neither at a part's start nor past it.
  Task<Status> Apply(const Step& step, std::span<PartWrites> parts);
  // Runs `writes` and moves the position key from `expected` to `next`, or else is a surprise.
  Task<Status> Swap(Value expected, Value next, const Commands& writes);
  // Has the server rebuilt, and keeps readers off it until then.
  Task<Status> Invalidate(Value expected);
  // The same wherever the server is, even while a daemon moves it on: leaves `token` in its place.
  Task<Status> Seize(Value token);

  // For a watch that calls it at intervals: how many times in a row a read or a write has been due,
  // and none of its kind has ended.
  int CountSilence();

  // Reads the value of the position key.
  StatusOr<Standing> Interpret(const Reply& reply) const;
  std::string PositionText(const Position& position) const;
  static std::string TokenText(uint64_t installation, uint64_t token, uint64_t step);

 private:
  struct Guarded {
    Value expected;
    Value next;
    std::optional<Position> or_past{};
    absl::Duration* took = nullptr;  // Where to put the EXEC's time, if it is wanted.
  };
  struct Lane {
    size_t awaited = 0;
    int silences = 0;

    template <typename T>
    Task<T> Await(Task<T> task) {
      ++awaited;
      T result = co_await task;
      --awaited;
      silences = 0;
      co_return result;
    }
  };
  struct Transaction {
    Commands commands;
    size_t exec_index = 0;  // In the replies.
  };

  Task<StatusOr<Replies>> Ask(const Commands& commands);
  Task<Status> Transact(const Guarded& guarded, const Commands& writes);
  Transaction Compose(const Guarded& guarded, const Commands& writes) const;
  Task<StatusOr<bool>> Attempt(const Guarded& guarded, const Transaction& transaction);
  Task<StatusOr<bool>> WatchAnew(const Guarded& guarded);
  void AddWatch(Commands& commands) const;
  Value TakeWatchedPosition() { return std::exchange(watched_, std::nullopt); }

  Scope& scope_;
  Metrics& metrics_;
  const size_t server_;
  const std::string name_;
  const std::string roles_;
  const OwnKeys keys_;
  std::unique_ptr<Redis> reader_;
  // A WATCH belongs to its connection, and any EXEC there clears it.
  std::unique_ptr<Redis> writer_;
  Value watched_;  // The position that the writer has read under a WATCH that still stands.
  Lane reads_;
  Lane writes_;
  bool writing_ = false;
  Signal writer_free_;
};

}  // namespace cellsync
