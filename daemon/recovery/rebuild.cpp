#include "daemon/recovery/rebuild.h"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "core/model/build.h"
#include "core/model/fingerprint.h"
#include "core/plan/totals.h"
#include "core/redis/id_writer.h"
#include "core/redis/outcome_writer.h"
#include "core/redis/table_work.h"
#include "core/redis/writer.h"
#include "daemon/stores/fetching.h"

namespace cellsync {
namespace {

constexpr size_t kOutcomesAtOnce = 2000;
constexpr size_t kTombstonesAtOnce = 2000;
constexpr size_t kChunksAhead = 3;

// The chunks of a table that its servers have yet to take.
struct Backlog {
  std::vector<std::deque<Commands>> chunks;
  bool closed = false;  // None will be added: all are made, or a task has failed.
  Signal changed{};

  Task<Status> Tracked(Task<Status> task) {
    const Status status = co_await task;
    closed = true;
    changed.Notify();
    co_return status;
  }
};

class Rebuilder {
 public:
  Rebuilder(Stores& stores, const Installation& installation,
            const std::vector<RebuildTarget>& targets, const RebuildOptions& options)
      : stores_(stores),
        model_(installation.model),
        start_(installation.stored.position),
        options_(options),
        token_(stores.scope.Clock().Random()),
        held_(targets) {}

  Task<StatusOr<Position>> Run() {
    Database& database = *stores_.database;
    // Nothing is wiped while PostgreSQL is out of reach.
    CO_ASSIGN_OR_RETURN(snapshot_, co_await Persist(stores_.scope, [&] {
                          return database.OpenSnapshot(model_, start_.epoch);
                        }));
    Task<Status> loading = options_.only_ids ? ReloadIds() : LoadAll();
    CO_RETURN_IF_ERROR(co_await loading);
    const Position position = snapshot_->State().position;
    const Commands nothing;
    for (const RebuildTarget& target : held_) {
      CO_RETURN_IF_ERROR(co_await target.follower->Swap(
          target.judged, target.follower->PositionText(position), nothing));
    }
    co_return position;
  }

 private:
  Task<Status> ReloadIds() {
    if (snapshot_->State().position != start_)
      co_return Surprise("PostgreSQL's position has moved");
    const Commands nothing;
    CO_RETURN_IF_ERROR(co_await Write(Common(), nothing));
    CO_RETURN_IF_ERROR(co_await WipeAll());
    // Format 1's outcome keys never expire, so each is set again.
    const Status loaded = co_await LoadIds(std::nullopt);
    co_return loaded;
  }

  Task<Status> LoadAll() {
    const Placement placement(stores_.config.topology, snapshot_->State().buckets);
    for (const schema::Schema& schema : snapshot_->State().former) {
      CO_ASSIGN_OR_RETURN(former_.emplace_back(), BuildModel(schema));
    }
    const bool readers_stay = options_.amendment != nullptr && options_.amendment->KeepsReaders();
    Commands start;
    if (!readers_stay) start.Add({"DEL", Keys(model_).Ready(), Keys(model_).PartlyReady()});
    for (RebuildTarget& target : held_) CO_RETURN_IF_ERROR(co_await Write(target, start));
    if (!readers_stay) CO_RETURN_IF_ERROR(co_await WipeAll());
    for (const Table& table : model_.tables) {
      const TableWork work = options_.amendment != nullptr ? options_.amendment->WorkOn(table)
                                                           : TableWork::Whole(table);
      if (work.Any() && Concerns(table, placement))
        CO_RETURN_IF_ERROR(co_await LoadTable(table, work, placement));
    }
    if (options_.amendment == nullptr && Includes(stores_.config.topology.common))
      CO_RETURN_IF_ERROR(
          co_await LoadIds(options_.outcomes_as_of.value_or(snapshot_->LastDecided())));
    // Only from here on does `query` use what is new, and no longer what is to go.
    CO_RETURN_IF_ERROR(co_await Describe(placement));
    if (readers_stay) CO_RETURN_IF_ERROR(co_await WipeAll());
    co_return OkStatus();
  }

  Task<Status> LoadTable(const Table& table, const TableWork& work, const Placement& placement) {
    for (const TableWork& pass : work.Passes()) CO_RETURN_IF_ERROR(co_await Load(pass, placement));
    const std::vector<std::string> tombstones = snapshot_->TakeTombstones();
    if (!table.family || work.rows != TableWork::Rows::kLoad) co_return OkStatus();
    for (size_t first = 0; first < tombstones.size(); first += kTombstonesAtOnce) {
      Writer writer(model_, placement);
      for (size_t i = first; i < std::min(first + kTombstonesAtOnce, tombstones.size()); ++i)
        writer.WriteTombstone(table, tombstones[i], true);
      CO_RETURN_IF_ERROR(co_await WriteAll(writer));
    }
    if (!Includes(stores_.config.topology.common)) co_return OkStatus();
    CO_ASSIGN_OR_RETURN(const int64_t count, co_await snapshot_->CountRows(table));
    Writer writer(model_, placement);
    writer.WriteCount(table, count);
    const Status status = co_await WriteAll(writer);
    co_return status;
  }

  RebuildTarget& Common() {
    return *std::ranges::find(
        held_, stores_.config.topology.common,
        [](const RebuildTarget& target) { return target.follower->Server(); });
  }
  bool Includes(size_t server) const {
    return std::ranges::any_of(
        held_, [&](const RebuildTarget& target) { return target.follower->Server() == server; });
  }

  // A new cell has no rows, so nothing is read for it.
  bool Concerns(const Table& table, const Placement& placement) const {
    const Topology& topology = placement.Servers();
    const auto is_held = [&](const std::string& cell) {
      return Includes(topology.cells.at(cell).server);
    };
    return Includes(topology.common) ||
           (!table.on_common &&
            (Includes(topology.finder) || std::ranges::any_of(placement.AllBuckets(), is_held)));
  }

  Task<Status> Write(RebuildTarget& target, const Commands& writes) {
    Value next = Follower::TokenText(start_.installation, token_, ++step_);
    return target.follower->Swap(std::exchange(target.judged, next), next, writes);
  }

  Task<Status> WriteAll(Writer& writer) {
    const std::vector<Commands> commands = writer.Finish();
    std::vector<Task<Status>> writes;
    writes.reserve(held_.size());
    for (RebuildTarget& target : held_)
      writes.push_back(Write(target, commands[target.follower->Server()]));
    const Status status = co_await stores_.scope.All(std::move(writes));
    co_return status;
  }

  bool MustGo(const std::string& key) const {
    if (options_.only_ids) return Keys(model_).HoldsIds(key) || key == Keys(model_).IdsOfFormat1();
    if (options_.amendment != nullptr) return options_.amendment->IsStale(key);
    const auto owns = [&](const Model& model) { return Keys(model).Owns(key); };
    return key != Keys(model_).Position() && (owns(model_) || std::ranges::any_of(former_, owns));
  }

  Task<Status> WipeAll() {
    std::vector<Task<Status>> wipes;
    for (RebuildTarget& target : held_) {
      if (options_.amendment == nullptr || options_.amendment->DeletesKeys())
        wipes.push_back(Wipe(target));
    }
    const Status status = co_await stores_.scope.All(std::move(wipes));
    co_return status;
  }

  Task<Status> Wipe(RebuildTarget& target) {
    Redis& redis = target.follower->Reader();
    const Commands ask_size{"DBSIZE"};
    CO_ASSIGN_OR_RETURN(const Replies size, co_await redis.Send(ask_size));
    // The one key is the rebuild's token.
    if (size[0].integer <= 1) co_return OkStatus();
    // A cursor means nothing to another server, so a lost connection is not retried here.
    for (std::string cursor = "0";;) {
      const Commands scan{"SCAN", cursor, "COUNT", "2000"};
      CO_ASSIGN_OR_RETURN(Replies replies, co_await redis.Continue(scan));
      ScanPage page(std::move(replies[0]));
      std::vector<std::string> ours;
      for (Reply& key : page.items) {
        if (MustGo(key.text)) ours.push_back(std::move(key.text));
      }
      Commands unlink;
      if (!ours.empty()) unlink.Add({"UNLINK"}, ours);
      CO_RETURN_IF_ERROR(co_await Write(target, unlink));
      if (page.IsLast()) co_return OkStatus();
      cursor = page.cursor;
    }
  }

  // Each server takes its chunks in order and at its own pace, while the next are read and made.
  Task<Status> Load(const TableWork& work, const Placement& placement) {
    Backlog backlog{.chunks = std::vector<std::deque<Commands>>(held_.size())};
    std::vector<Task<Status>> tasks;
    tasks.reserve(held_.size() + 1);
    for (size_t i = 0; i < held_.size(); ++i)
      tasks.push_back(backlog.Tracked(WriteChunks(held_[i], backlog.chunks[i], backlog)));
    tasks.push_back(backlog.Tracked(MakeChunks(work, placement, backlog)));
    const Status status = co_await stores_.scope.All(std::move(tasks));
    co_return status;
  }

  Task<Status> WriteChunks(RebuildTarget& target, std::deque<Commands>& chunks, Backlog& backlog) {
    for (;;) {
      while (chunks.empty() && !backlog.closed)
        CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(backlog.changed));
      if (chunks.empty()) co_return OkStatus();
      CO_RETURN_IF_ERROR(co_await Write(target, chunks.front()));
      chunks.pop_front();
      backlog.changed.Notify();
    }
  }

  Task<Status> MakeChunks(const TableWork& work, const Placement& placement, Backlog& backlog) {
    const Table& table = model_.tables[work.derived.id];
    for (;;) {
      CO_ASSIGN_OR_RETURN(const std::vector<Row> rows,
                          co_await snapshot_->NextRows(table, work.only_resident));
      if (rows.empty() || backlog.closed) co_return OkStatus();
      CO_RETURN_IF_ERROR(co_await AddChunk(work, rows, placement, backlog));
      rows_ += std::ssize(rows);
      if (options_.on_progress) options_.on_progress(rows_, snapshot_->ExpectedRows());
    }
  }

  Task<Status> AddChunk(const TableWork& work, const std::vector<Row>& rows,
                        const Placement& placement, Backlog& backlog) {
    Writer writer(model_, placement);
    const Table& table = model_.tables[work.derived.id];
    for (const Row& row : rows) WriteWork(table, work, row, writer);
    const size_t common = stores_.config.topology.common;
    const bool counts = !work.counters.empty() && Includes(common);
    for (size_t i = 0; i < held_.size(); ++i) {
      // Counting goes on from the totals that the chunk before has written.
      const size_t most = counts && held_[i].follower->Server() == common ? 1 : kChunksAhead;
      while (backlog.chunks[i].size() >= most && !backlog.closed)
        CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(backlog.changed));
    }
    if (backlog.closed) co_return OkStatus();
    if (counts) CO_RETURN_IF_ERROR(co_await Count(table, work.counters, rows, placement, writer));
    std::vector<Commands> commands = writer.Finish();
    for (size_t i = 0; i < held_.size(); ++i)
      backlog.chunks[i].push_back(std::move(commands[held_[i].follower->Server()]));
    backlog.changed.Notify();
    co_return OkStatus();
  }

  // The running totals are in Redis, so that memory does not grow with the number of groups.
  Task<Status> Count(const Table& table, const std::vector<size_t>& counters,
                     const std::vector<Row>& rows, const Placement& placement, Writer& writer) {
    Facts facts(model_, 0);
    std::vector<std::pair<FactId, std::string>> additions;
    for (const size_t counter : counters) {
      std::map<std::string, std::string> differences;
      for (const Row& row : rows)
        AddDifferences(table, table.counters[counter], {}, row, differences);
      for (auto& [group, amount] : differences)
        additions.emplace_back(FactId::Of(FactId::Kind::kTotal, table.id, counter, group),
                               std::move(amount));
    }
    // The write that follows fails unless the token has stood all along.
    const StandingTest any = [](const Standing&) { return true; };
    for (;;) {
      for (const auto& [id, amount] : additions) facts.Ask(id);
      std::vector<Read> reads = facts.TakeReads();
      if (reads.empty()) break;
      const auto round =
          std::make_shared<Round>(stores_, Fetch(model_, placement, std::move(reads)));
      Round::Send(round, answered_);
      while (!round->IsAnswered()) CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(answered_));
      CO_RETURN_IF_ERROR(co_await round->Teach(any, facts));
    }
    for (const auto& [id, amount] : additions) {
      writer.WriteTally({.table = table.id,
                         .counter = id.part,
                         .group = id.key,
                         .total = AddTotals(table, table.counters[id.part],
                                            facts.GetText(id).value_or("0"), amount)});
    }
    co_return OkStatus();
  }

  Task<Status> LoadIds(std::optional<absl::Time> now) {
    IdWriter ids(model_, 0);
    OutcomeWriter shown(model_, stores_.config.keep_outcome);
    for (uint64_t after = 0;;) {
      CO_ASSIGN_OR_RETURN(const auto outcomes,
                          co_await snapshot_->ReadOutcomes(after, kOutcomesAtOnce));
      if (outcomes.empty()) co_return OkStatus();
      after = outcomes.back().seq;
      Commands writes;
      ids.Load(outcomes, writes);
      shown.Load(outcomes, now, stores_.CellsOut(), writes);
      CO_RETURN_IF_ERROR(co_await Write(Common(), writes));
    }
  }

  Task<Status> Describe(const Placement& placement) {
    Writer writer(model_, placement);
    writer.WriteBuckets(placement.AllBuckets());
    for (size_t sequence = 0; sequence < model_.sequences.size(); ++sequence)
      writer.WriteSequence(sequence, snapshot_->Sequences()[sequence]);
    writer.WriteDescription(SchemaToJson(snapshot_->State().schema));
    if (model_.HasColdRows()) writer.WriteFlushed(snapshot_->State().position.offset);
    const Status status = co_await WriteAll(writer);
    co_return status;
  }

  Stores& stores_;
  const Model& model_;
  const Position start_;
  const RebuildOptions& options_;
  const uint64_t token_;
  std::vector<RebuildTarget> held_;  // `judged` follows the token.
  std::unique_ptr<Snapshot> snapshot_;
  std::vector<Model> former_;
  Signal answered_;
  uint64_t step_ = 0;
  int64_t rows_ = 0;
};

}  // namespace

Task<StatusOr<Position>> Rebuild(Stores& stores, const Installation& installation,
                                 const std::vector<RebuildTarget>& targets,
                                 const RebuildOptions& options) {
  Rebuilder rebuilder(stores, installation, targets, options);
  auto position = co_await rebuilder.Run();
  co_return position;
}

}  // namespace cellsync
