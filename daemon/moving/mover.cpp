#include "daemon/moving/mover.h"

#include <deque>
#include <functional>
#include <set>
#include <utility>

namespace cellsync {
namespace {

constexpr absl::Duration kLookInterval = absl::Seconds(1);
// Key sets are not divided by bucket, so one pass over them finds the rows of this many.
constexpr size_t kBucketsAtOnce = 128;

}  // namespace

Task<Status> Mover::Run() {
  for (;;) {
    CO_ASSIGN_OR_RETURN(WantedMoves wanted, co_await Persist(stores_.scope, [this] {
                          return database_.ReadWantedMoves();
                        }));
    std::erase_if(wanted.cells, [&](const auto& move) {
      return placement_.AllBuckets().at(move.first) == move.second ||
             !stores_.config.topology.cells.contains(move.second);
    });
    Task<Status> next = wanted.cells.empty() || !stores_.out.empty()
                            ? stores_.scope.Sleep(kLookInterval)
                            : MoveSome(wanted);
    CO_RETURN_IF_ERROR(co_await next);
  }
}

Task<Status> Mover::MoveSome(const WantedMoves& wanted) {
  std::set<size_t> sources;
  for (const auto& [bucket, cell] : wanted.cells) {
    if (rows_.size() == kBucketsAtOnce) break;
    rows_[bucket] = {};
    sources.insert(stores_.config.topology.cells.at(placement_.AllBuckets()[bucket]).server);
  }
  // Rows inserted by entries so far are found in Redis, and those of later ones are noted.
  intake_.NoteInserts(&rows_);
  const Position head = committer_.Head();
  while (!committer_.Applied().Covers(head))
    CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
  for (const size_t server : sources) {
    for (const Table& table : model_.tables) {
      if (!table.on_common && !table.is_only_in_postgres)
        CO_RETURN_IF_ERROR(co_await ListRows(*stores_.followers[server], table));
    }
  }
  // After Redis, so that a row which is evicted meanwhile is found in one of the two.
  for (const Table& table : model_.tables) {
    if (table.family && !table.on_common && !table.indexes.empty())
      CO_RETURN_IF_ERROR(co_await Persist(stores_.scope, [&] { return ListColdRows(table); }));
  }
  for (; !rows_.empty(); rows_.erase(rows_.begin())) {
    const size_t bucket = rows_.begin()->first;
    const absl::Duration began = stores_.scope.Clock().Elapsed();
    const std::string& cell = wanted.cells.at(bucket);
    CO_ASSIGN_OR_RETURN(const size_t rows, co_await intake_.MoveBucket(bucket, cell));
    // Events wait during a move, so they get at least as long as it took.
    const absl::Duration took = stores_.scope.Clock().Elapsed() - began;
    CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(std::max(
        took, (absl::Seconds(rows) / std::max<int64_t>(wanted.rows_per_second, 1)) - took)));
  }
  intake_.NoteInserts(nullptr);
  co_return OkStatus();
}

// Their index entries are in the cell, and go along.
Task<Status> Mover::ListColdRows(const Table& table) {
  const Position head = committer_.Head();
  flusher_.HurryTo(head);
  while (!flusher_.Stored().Covers(head))
    CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
  CO_ASSIGN_OR_RETURN(const auto snapshot, co_await database_.OpenSnapshot(model_, head.epoch));
  if (!snapshot->State().position.Covers(head))
    co_return Surprise("PostgreSQL is not where it was");
  for (;;) {
    CO_ASSIGN_OR_RETURN(const std::vector<Row> rows, co_await snapshot->NextRows(table, false));
    if (rows.empty()) co_return OkStatus();
    for (const Row& row : rows) {
      std::string key = RowKey(table, row);
      const auto bucket = rows_.find(BucketOf(table, key));
      if (bucket != rows_.end()) bucket->second.emplace(table.id, std::move(key));
    }
  }
}

Task<Status> Mover::ListRows(Follower& follower, const Table& table) {
  const Keys keys(model_);
  std::vector<std::string> owners;
  std::vector<std::string> collections;
  std::function<void(size_t, std::string)> visit = [&](size_t, std::string key) {
    const auto rows = rows_.find(BucketOf(table, key));
    if (rows == rows_.end()) return;
    if (table.IsCollection()) {
      collections.push_back(keys.Row(table, key));
      owners.push_back(std::move(key));
    } else {
      rows->second.emplace(table.id, std::move(key));
    }
  };
  const std::vector<std::string> key_set = {keys.KeySet(table)};
  CO_RETURN_IF_ERROR(co_await Scan(follower, key_set, false, visit));
  // After the key set, which a row leaves when it gets its tombstone.
  const std::vector<std::string> tombstones(table.HeadsFamily() ? 1 : 0, keys.Tombstones(table));
  CO_RETURN_IF_ERROR(co_await Scan(follower, tombstones, false, visit));
  visit = [&](size_t owner, const std::string& field) {
    rows_.at(BucketOf(table, owners[owner]))
        .emplace(table.id, Keys::RowKeyOfField(table, owners[owner], field));
  };
  const Status status = co_await Scan(follower, collections, table.layout == Layout::kMap, visit);
  co_return status;
}

// Visits each member of these sets, or each field of these hashes, with the index of its name.
Task<Status> Mover::Scan(Follower& follower, std::vector<std::string> names, bool are_hashes,
                         std::function<void(size_t, std::string)>& visit) {
  constexpr size_t kKeysAtOnce = 100;
  std::deque<std::pair<size_t, std::string>> cursors;
  for (size_t i = 0; i < names.size(); ++i) cursors.emplace_back(i, "0");
  for (std::optional<std::string> identity; !cursors.empty();) {
    Commands reads;
    reads.LimitReplies(ReadPace::kRoundBytes);
    for (size_t i = 0; i < std::min(cursors.size(), kKeysAtOnce); ++i) {
      reads.Add({are_hashes ? "HSCAN" : "SSCAN", names[cursors[i].first], cursors[i].second,
                 "COUNT", "1000"});
    }
    const Position applied = committer_.Applied();
    Standing standing;
    CO_ASSIGN_OR_RETURN(Replies pages, co_await follower.Read(reads, standing));
    // A cursor means nothing to another server, even one with the same data.
    const std::string now = follower.Reader().Identity();
    if (!identity) identity = now;
    const bool has_entries = standing.position && standing.position->Covers(applied);
    if (!has_entries || *identity != now) {
      co_return Surprise("{} was replaced while its rows were being listed", follower.Name());
    }
    for (Reply& page : pages) {
      if (page.IsError()) {
        CO_RETURN_IF_ERROR(co_await follower.Invalidate(standing.text));
        co_return Surprise("{} holds something that cellsync did not write", follower.Name());
      }
      const size_t name = cursors.front().first;
      cursors.pop_front();
      ScanPage scanned(std::move(page));
      for (size_t i = 0; i < scanned.items.size(); i += are_hashes ? 2 : 1)
        visit(name, std::move(scanned.items[i].text));
      if (!scanned.IsLast()) cursors.emplace_back(name, scanned.cursor);
    }
  }
  co_return OkStatus();
}

}  // namespace cellsync
