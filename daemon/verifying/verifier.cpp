#include "daemon/verifying/verifier.h"

#include <map>

#include "core/model/row_keys.h"
#include "core/plan/totals.h"
#include "core/redis/table_work.h"
#include "core/redis/writer.h"
#include "daemon/stores/last_use.h"
#include "daemon/verifying/inspector.h"

namespace cellsync {
namespace {

// A flush can overtake Redis, but only for a moment.
constexpr absl::Duration kTimeToCatchUp = absl::Seconds(5);
constexpr size_t kTalliesAtOnce = 2000;

class Verifier {
 public:
  Verifier(Stores& stores, const Model& model, Snapshot& snapshot, const VerifyListener& listener)
      : stores_(stores),
        model_(model),
        snapshot_(snapshot),
        listener_(listener),
        keys_(model),
        placement_(stores.config.topology, snapshot.State().buckets),
        suspects_(stores, model, snapshot.State(), listener.on_difference) {}

  Task<Status> Run() {
    CO_RETURN_IF_ERROR(co_await ChooseServers());
    for (const Table& table : model_.tables) {
      if (!table.is_only_in_postgres) CO_RETURN_IF_ERROR(co_await VerifyTable(table));
    }
    Writer sequences(model_, placement_);
    for (size_t i = 0; i < model_.sequences.size(); ++i) {
      sequences.WriteSequence(i, snapshot_.Sequences()[i]);
      // Others may have drawn on it, and no entry has said so yet.
      if (model_.sequences[i].is_shared || snapshot_.State().turn) ExcuseSequence(i);
    }
    const std::vector<Commands> writes = sequences.Finish();
    CO_RETURN_IF_ERROR(co_await Expect(writes, no_rows_, true));
    for (auto& inspector : inspectors_) CO_RETURN_IF_ERROR(co_await inspector.second.FindStrays());
    for (auto& notes : idle_notes_) CO_RETURN_IF_ERROR(co_await notes.second.Finish());
    const Status status = co_await suspects_.Judge();
    co_return status;
  }

 private:
  void ExcuseSequence(size_t sequence) {
    for (const Table& table : model_.tables) {
      const auto draws_on_it = [&](size_t column) {
        return table.columns[column].sequence == sequence;
      };
      if (std::ranges::any_of(table.key, draws_on_it)) suspects_.Excuse(keys_.MaxKey(table));
    }
  }

  Task<Status> ChooseServers() {
    const Position& position = snapshot_.State().position;
    const absl::Duration deadline = stores_.scope.Clock().Elapsed() + kTimeToCatchUp;
    CO_ASSIGN_OR_RETURN(std::vector<Standing> standings,
                        co_await LookAtFollowers(stores_, position.installation));
    for (const auto& follower : stores_.followers) {
      Standing& standing = standings[follower->Server()];
      const auto in_epoch = [&] {
        return standing.ready && standing.position && standing.position->epoch == position.epoch;
      };
      while (in_epoch() && standing.position->offset < position.offset &&
             stores_.scope.Clock().Elapsed() < deadline) {
        CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(absl::Milliseconds(20)));
        CO_ASSIGN_OR_RETURN(standing, co_await follower->Look());
      }
      if (in_epoch() && standing.position->offset >= position.offset) {
        inspectors_.try_emplace(follower->Server(), *follower, model_, position, suspects_);
        if (model_.HasColdRows())
          idle_notes_.try_emplace(follower->Server(), follower->Reader(), keys_,
                                  stores_.scope.Clock().Random());
      } else {
        listener_.on_unusable(follower->Server());
      }
    }
    co_return OkStatus();
  }

  // What these commands would put on an empty server must be there.
  Task<Status> Expect(const std::vector<Commands>& writes, const TextSet& rows,
                      bool from_sequences) {
    std::vector<Task<Status>> inspections;
    for (auto& [server, inspector] : inspectors_) {
      std::vector<Inspector::Expected> atoms;
      ForEachEffect(writes[server], [&](Effect effect) {
        if (effect.verb == Effect::Verb::kPut)
          atoms.push_back({.atom = std::move(effect.atom), .value = std::move(effect.value)});
      });
      if (!atoms.empty())
        inspections.push_back(inspector.Expect(std::move(atoms), rows, from_sequences));
    }
    CO_RETURN_IF_ERROR(co_await stores_.scope.All(std::move(inspections)));
    if (suspects_.Many()) CO_RETURN_IF_ERROR(co_await suspects_.Judge());
    co_return OkStatus();
  }

  Task<Status> NoteIdleTimes(const Table& table, const std::vector<Row>& rows) {
    std::map<size_t, std::vector<std::string>> names;
    for (const Row& row : rows) {
      const std::string key = RowKey(table, row);
      names[placement_.ServerOf(table, key)].push_back(keys_.Row(table, key));
    }
    for (auto& [server, notes] : idle_notes_) CO_RETURN_IF_ERROR(co_await notes.Add(names[server]));
    co_return OkStatus();
  }

  using Totals = std::map<std::string, std::string>;

  // Returns how many rows it has read.
  Task<StatusOr<int64_t>> VerifyPass(const Table& table, const TableWork& pass,
                                     std::vector<Totals>& totals) {
    for (int64_t count = 0;;) {
      CO_ASSIGN_OR_RETURN(const std::vector<Row> rows,
                          co_await snapshot_.NextRows(table, pass.only_resident));
      if (rows.empty()) co_return count;
      Writer writer(model_, placement_);
      TextSet hashes;
      for (const Row& row : rows) {
        WriteWork(table, pass, row, writer);
        if (table.layout == Layout::kHash) hashes.insert(keys_.Row(table, RowKey(table, row)));
        for (const size_t i : pass.counters)
          AddDifferences(table, table.counters[i], {}, row, totals[i]);
      }
      if (pass.only_resident) CO_RETURN_IF_ERROR(co_await NoteIdleTimes(table, rows));
      const std::vector<Commands> writes = writer.Finish();
      CO_RETURN_IF_ERROR(co_await Expect(writes, hashes, false));
      count += std::ssize(rows);
      listener_.on_progress(rows_ += std::ssize(rows), snapshot_.ExpectedRows());
    }
  }

  Task<Status> VerifyTombstones(const Table& table) {
    Writer writer(model_, placement_);
    for (const std::string& key : snapshot_.TakeTombstones())
      writer.WriteTombstone(table, key, true);
    const std::vector<Commands> writes = writer.Finish();
    const Status status = co_await Expect(writes, no_rows_, false);
    co_return status;
  }

  Task<Status> VerifyTable(const Table& table) {
    std::vector<Totals> totals(table.counters.size());
    int64_t count = 0;
    for (const TableWork& pass : TableWork::Whole(table).Passes()) {
      CO_ASSIGN_OR_RETURN(count, co_await VerifyPass(table, pass, totals));
    }
    if (table.family) {
      CO_RETURN_IF_ERROR(co_await VerifyTombstones(table));
      CO_ASSIGN_OR_RETURN(count, co_await snapshot_.CountRows(table));
    }
    std::vector<Commands> counted(stores_.followers.size());
    counted[stores_.config.topology.common].Add({"SET", keys_.Count(table), std::to_string(count)});
    CO_RETURN_IF_ERROR(co_await Expect(counted, no_rows_, false));
    for (size_t i = 0; i < totals.size(); ++i)
      CO_RETURN_IF_ERROR(co_await VerifyCounter(table, i, totals[i]));
    co_return OkStatus();
  }

  Task<Status> VerifyCounter(const Table& table, size_t counter, const Totals& totals) {
    for (auto next = totals.begin(); next != totals.end();) {
      Writer writer(model_, placement_);
      for (size_t n = 0; n < kTalliesAtOnce && next != totals.end(); ++n, ++next) {
        writer.WriteTally(
            {.table = table.id, .counter = counter, .group = next->first, .total = next->second});
      }
      const std::vector<Commands> writes = writer.Finish();
      CO_RETURN_IF_ERROR(co_await Expect(writes, no_rows_, false));
    }
    co_return OkStatus();
  }

  Stores& stores_;
  const Model& model_;
  Snapshot& snapshot_;
  const VerifyListener& listener_;
  const Keys keys_;
  const Placement placement_;
  const TextSet no_rows_;
  Suspects suspects_;
  std::map<size_t, Inspector> inspectors_;
  std::map<size_t, IdleNotes> idle_notes_;
  int64_t rows_ = 0;
};

}  // namespace

Task<Status> Verify(Stores& stores, const Installation& installation,
                    const VerifyListener& listener) {
  CO_ASSIGN_OR_RETURN(const auto snapshot,
                      co_await stores.database->OpenSnapshot(installation.model,
                                                             installation.stored.position.epoch));
  Verifier verifier(stores, installation.model, *snapshot, listener);
  const Status status = co_await verifier.Run();
  co_return status;
}

}  // namespace cellsync
