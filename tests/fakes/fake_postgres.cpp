#include "tests/fakes/fake_postgres.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/flush/condense.h"
#include "core/model/row_keys.h"
#include "tests/fakes/fake_cold_rows.h"

namespace cellsync {
namespace {

using Outcomes = StatusOr<std::vector<Remembered>>;
using DataPtr = std::shared_ptr<const FakePostgres::Data>;

constexpr size_t kChunkRows = 3;

Outcomes OutcomesAfter(const FakePostgres::Data& data, uint64_t seq, size_t most) {
  std::vector<Remembered> outcomes;
  for (const Remembered& outcome : data.outcomes) {
    if (outcome.seq > seq && outcomes.size() < most) outcomes.push_back(outcome);
  }
  return outcomes;
}

}  // namespace

class FakePostgres::FakeSnapshot final : public Snapshot {
 public:
  FakeSnapshot(Process& process, Scope& scope, const bool& up, DataPtr data)
      : wire_(process, scope, up), data_(std::move(data)) {}

  const Stored& State() const override { return data_->stored; }
  const std::vector<int64_t>& Sequences() const override { return data_->sequences; }
  absl::Time LastDecided() const override {
    return absl::FromUnixMillis(data_->outcomes.empty() ? 0 : data_->outcomes.back().decided_ms);
  }
  int64_t ExpectedRows() const override { return 0; }

  std::vector<std::string> TakeTombstones() override { return std::exchange(tombstones_, {}); }
  Task<StatusOr<int64_t>> CountRows(const Table& table) override {
    return wire_.Ask<StatusOr<int64_t>>(
        "count", [count = std::ssize(data_->tables[table.id])] { return count; });
  }

  Task<StatusOr<std::vector<Row>>> NextRows(const Table& table, bool only_resident) override {
    std::vector<Row> rows;
    const auto& all = data_->tables[table.id];
    for (auto next = all.upper_bound(after_); next != all.end() && rows.size() < kChunkRows;
         ++next) {
      if (!only_resident || data_->IsInRedis(table, next->first)) rows.push_back(next->second);
    }
    if (only_resident && rows.empty()) tombstones_ = data_->Tombstones(table);
    after_ = rows.empty() ? "" : RowKey(table, rows.back());
    return wire_.Ask<StatusOr<std::vector<Row>>>("rows", [rows] { return rows; });
  }

  Task<Outcomes> ReadOutcomes(uint64_t after_seq, size_t most) override {
    return wire_.Ask<Outcomes>("outcomes", [data = data_, after_seq, most] {
      return OutcomesAfter(*data, after_seq, most);
    });
  }

 private:
  Wire wire_;
  DataPtr data_;
  std::string after_;
  std::vector<std::string> tombstones_;
};

class FakePostgres::Client final : public Database {
 public:
  Client(FakePostgres& server, Process& process, Scope& scope)
      : server_(server), process_(process), scope_(scope), wire_(process, scope, server.up) {}

  Task<StatusOr<Stored>> ReadStored() override {
    return Read<Stored>([](const DataPtr& now) { return now->stored; });
  }
  Task<StatusOr<Position>> ReadPosition() override {
    return Read<Position>([](const DataPtr& now) { return now->stored.position; });
  }

  Task<StatusOr<schema::Schema>> Describe(const schema::Schema& wanted) override {
    return Read<schema::Schema>(
        [&server = server_, wanted](const DataPtr&) { return server.Describe(wanted); });
  }

  Task<StatusOr<std::string>> ReadCatalogStamp(const schema::Schema& /*wanted*/) override {
    return Read<std::string>(
        [&server = server_](const DataPtr&) { return std::to_string(server.alterations); });
  }

  Task<StatusOr<std::vector<int64_t>>> ReadSequences(const Model& /*model*/,
                                                     const Position& at) override {
    return Read<std::vector<int64_t>>([at](const DataPtr& now) -> StatusOr<std::vector<int64_t>> {
      if (now->stored.position != at) return Surprise("PostgreSQL is elsewhere");
      return now->sequences;
    });
  }

  Task<Outcomes> ReadOutcomes(uint64_t after_seq, size_t most) override {
    return Read<std::vector<Remembered>>(
        [=](const DataPtr& now) { return OutcomesAfter(*now, after_seq, most); });
  }

  Task<Outcomes> ReadOwed() override {
    return Read<std::vector<Remembered>>([](const DataPtr& now) {
      std::vector<Remembered> owed;
      for (const auto& [seq, outcome] : now->repeats) {
        if (owed.size() < kChunkRows) owed.push_back(outcome);
      }
      return owed;
    });
  }
  Task<StatusOr<WantedMoves>> ReadWantedMoves() override {
    return Read<WantedMoves>([&server = server_](const DataPtr&) { return server.wanted_moves; });
  }

  // A read takes long enough for other things to happen before its answer comes.
  Task<StatusOr<ColdAnswer>> ReadCold(const Model& model, const ColdQuestion& question) override {
    Task<StatusOr<DataPtr>> read = Read<DataPtr>([](const DataPtr& now) { return now; });
    CO_ASSIGN_OR_RETURN(const DataPtr now, co_await read);
    World& world = server_.world_;
    CO_RETURN_IF_ERROR(
        co_await scope_.Sleep(world.UpTo(absl::Milliseconds(world.Below(8) == 0 ? 900 : 5))));
    co_return AnswerFromFake(world, model, *now, question);
  }

  Task<StatusOr<StoredFacts>> ReadFacts(const Model& model,
                                        const std::vector<cellsync::Read>& reads) override {
    Task<StatusOr<DataPtr>> read = Read<DataPtr>([](const DataPtr& now) { return now; });
    CO_ASSIGN_OR_RETURN(const DataPtr now, co_await read);
    ++server_.reads_of_facts;
    co_return FactsFromFake(model, *now, reads);
  }
  Task<StatusOr<WalkedRows>> Walk(const Model& model, const RowWalk& walk) override {
    Task<StatusOr<DataPtr>> read = Read<DataPtr>([](const DataPtr& now) { return now; });
    CO_ASSIGN_OR_RETURN(const DataPtr now, co_await read);
    const auto& all = now->tables[walk.table];
    WalkedRows walked{.position = now->stored.position, .next = walk};
    auto next =
        all.upper_bound(walk.last.empty() ? "" : RowKey(model.tables[walk.table], walk.last));
    for (; next != all.end() && walked.rows.size() < kChunkRows; ++next)
      walked.rows.emplace_back(walked.next.last = next->second);
    walked.next.is_over = walked.rows.empty();
    co_return walked;
  }

  Task<StatusOr<Lease>> ReadLease() override {
    return Read<Lease>([&lease = server_.lease](const DataPtr&) { return lease; });
  }
  Task<StatusOr<bool>> TakeLease(const Lease& seen, const Lease& own) override {
    return Read<bool>([&lease = server_.lease, seen, own](const DataPtr&) {
      if (lease == seen) lease = own;
      return lease.holder == own.holder;
    });
  }
  Task<StatusOr<Lease>> RenewLease(uint64_t holder, bool gives_up) override {
    return Read<Lease>([&lease = server_.lease, holder, gives_up](const DataPtr&) {
      if (lease.holder == holder) ++lease.beats;
      if (lease.holder == holder && gives_up) lease = {};
      return lease;
    });
  }

  Task<Status> Retarget(Model& /*model*/) override { co_return OkStatus(); }
  Task<StatusOr<Leftovers>> ReadLeftovers(const schema::Schema& /*next*/) override {
    return Read<Leftovers>([&model = server_.model_](const DataPtr& now) {
      Leftovers leftovers;
      for (const Change& change : now->inbox)
        leftovers.in_turn[model.tables[change.table].name].adds_or_removes = true;
      return leftovers;
    });
  }
  Task<Status> ChangeModel(const ModelChange& change) override {
    return wire_.Ask<Status>("change",
                             [&server = server_, change] { return server.ChangeModel(change); });
  }

  Task<Status> Store(const Model& /*model*/, const Flush& flush) override {
    return wire_.Ask<Status>(flush.to.Text(),
                             [&server = server_, flush] { return server.Store(flush); });
  }

  Task<StatusOr<HandedOver>> HandOver(const Model& /*model*/,
                                      const HandOverRequest& request) override {
    const auto begun = co_await ReadPosition();
    if (absl::IsUnavailable(begun.status())) co_return Postponed("no connection");
    Task<StatusOr<HandedOver>> running = Write<StatusOr<HandedOver>>(
        [request](FakeTurns& turns, Data& data) { return turns.HandOver(data, request); });
    auto handed = co_await running;
    co_return handed;
  }
  Task<Status> OpenTurn(const Model& /*model*/, const TurnStart& start,
                        absl::Duration /*limit*/) override {
    return Write<Status>([start](FakeTurns& turns, Data& data) { return turns.Open(data, start); });
  }
  Task<Status> StopAdmitting(uint64_t turn) override {
    return Write<Status>(
        [turn](FakeTurns& turns, Data& data) { return turns.StopAdmitting(data, turn); });
  }
  Task<StatusOr<Turn>> CloseTurn(uint64_t turn) override {
    return Write<StatusOr<Turn>>(
        [turn](FakeTurns& turns, Data& data) { return turns.Close(data, turn); });
  }
  Task<StatusOr<InboxPage>> ReadInbox(const Model& /*model*/, const Turn& turn,
                                      const std::vector<int64_t>& /*sequences*/) override {
    return Read<InboxPage>([&server = server_, turn](const DataPtr& now) {
      return server.turns.ReadInbox(*now, turn);
    });
  }
  Task<StatusOr<std::vector<Visitor>>> ReadVisitors() override {
    return Read<std::vector<Visitor>>(
        [&server = server_](const DataPtr&) { return server.visitors(); });
  }
  Task<StatusOr<size_t>> RetryParked(const Model& /*model*/, uint64_t /*epoch*/) override {
    co_return 0;
  }
  Task<StatusOr<size_t>> DropRejected(absl::Time /*before*/) override { co_return 0; }

  Task<StatusOr<std::unique_ptr<Snapshot>>> OpenSnapshot(const Model& /*model*/,
                                                         uint64_t epoch) override {
    Task<StatusOr<DataPtr>> read = Read<DataPtr>([](const DataPtr& now) { return now; });
    CO_ASSIGN_OR_RETURN(const DataPtr now, co_await read);
    if (now->stored.position.epoch != epoch) co_return Surprise("another epoch");
    if (now->stored.turn && now->stored.turn->phase == Turn::Phase::kLost)
      co_return Unavailable("a turn is being written again");
    auto undone = std::make_shared<Data>(*now);
    undone->tables = now->TablesAtPosition(server_.model_);
    co_return std::unique_ptr<Snapshot>(
        std::make_unique<FakeSnapshot>(process_, scope_, server_.up, undone));
  }

 private:
  template <typename T>
  Task<StatusOr<T>> Read(std::function<StatusOr<T>(const DataPtr&)> read) {
    return wire_.Ask<StatusOr<T>>(
        "read", [&server = server_, read = std::move(read)] { return read(server.data); });
  }

  template <typename T>
  Task<T> Write(std::function<T(FakeTurns&, Data&)> write) {
    return wire_.Ask<T>("turn", [&server = server_, write = std::move(write)] {
      return server.Transact([&](Data& data) { return write(server.turns, data); });
    });
  }

  FakePostgres& server_;
  Process& process_;
  Scope& scope_;
  Wire wire_;
};

std::unique_ptr<Database> FakePostgres::Connect(Process& process, Scope& scope) {
  return std::make_unique<Client>(*this, process, scope);
}

schema::Schema FakePostgres::Describe(const schema::Schema& wanted) const {
  schema::Schema described = catalog.value_or(data->stored.schema);
  for (int i = 0; i < described.tables_size(); ++i)
    *described.mutable_tables(i)->mutable_settings() = wanted.tables(i).settings();
  return described;
}

// No simulated change gives a table other columns, so the inbox is always kept.
Status FakePostgres::ChangeModel(const ModelChange& change) {
  if (data->stored.position == change.next.position) return OkStatus();
  if (data->stored.position != change.from) return Surprise("PostgreSQL is elsewhere");
  return Transact([&](Data& next) {
    next.stored = change.next;
    std::erase_if(next.resident, [&](const auto& family) {
      return change.is_of_tables &&
             std::ranges::count(change.kept_resident, model_.tables[family.first].name) == 0;
    });
    return OkStatus();
  });
}

Status FakePostgres::Store(const Flush& flush) {
  if (data->stored.position == flush.to) return OkStatus();
  if (data->stored.position != flush.from) return Surprise("PostgreSQL is elsewhere");
  auto next = std::make_shared<Data>(*data);
  turns.Settle(*next, flush);
  const std::vector<RowWrite> writes = Condensed(model_, flush.writes).value_or(flush.writes);
  for (const Statement& statement : Schedule(model_, writes)) {
    const bool written = std::ranges::all_of(statement.rows, [&](const RowWrite* write) {
      return Write(statement, *write, next->tables);
    });
    if (!written || !SettleReferences(statement.verb == Statement::Verb::kDelete, next->tables)) {
      world_.Fail("PostgreSQL refused a write to " + model_.tables[statement.table].name);
    }
  }
  next->stored.position = flush.to;
  next->stored.seq = flush.seq.value_or(next->stored.seq);
  for (const auto& [partition, cursor] : flush.cursors) next->stored.cursors[partition] = cursor;
  for (const auto& [sequence, last] : flush.sequences)
    next->sequences[sequence] = std::max(next->sequences[sequence], last);
  next->outcomes.insert(next->outcomes.end(), flush.outcomes.begin(), flush.outcomes.end());
  for (const uint64_t seq : flush.answered) next->repeats.erase(seq);
  for (const Remembered& outcome : next->outcomes) {
    if (std::ranges::count(flush.owed, outcome.seq) > 0)
      next->repeats.emplace(outcome.seq, outcome);
  }
  std::erase_if(next->outcomes,
                [&](const Remembered& outcome) { return outcome.seq <= flush.forgotten_through; });
  for (const auto& [bucket, cell] : flush.moved) next->stored.buckets[bucket] = cell;
  next->rejected += flush.rejected.size();
  for (const auto& [family, is_resident] : flush.residence) {
    next->resident.erase(family);
    if (is_resident) next->resident.insert(family);
  }
  data = next;
  if (on_commit) on_commit();
  return OkStatus();
}

bool FakePostgres::Write(const Statement& statement, const RowWrite& write, Tables& tables) const {
  const Table& table = model_.tables[write.table];
  auto& rows = tables[write.table];
  const auto found = rows.find(write.key);
  if ((found != rows.end()) != static_cast<bool>(write.before)) return false;
  if (!write.after) return rows.extract(found).mapped() == write.before.Unpacked();
  Row& row = rows.try_emplace(write.key, write.after.Unpacked()).first->second;
  for (const size_t column : statement.columns) {
    if (std::exchange(row[column], write.after[column]) != write.before[column]) return false;
  }
  return std::ranges::all_of(table.uniques, [&](const Unique& unique) {
    const Value value = UniqueValue(table, unique, row);
    return !value || std::ranges::count_if(rows, [&](const auto& other) {
                       return UniqueValue(table, unique, other.second) == value;
                     }) == 1;
  });
}

// One level of actions on primary keys is all that the small model has.
bool FakePostgres::SettleReferences(bool deleted, Tables& tables) const {
  for (const ForeignKey& key : model_.foreign_keys) {
    auto& children = tables[key.table];
    for (auto child = children.begin(); child != children.end();) {
      const Value parent = Reference(model_, key, child->second);
      const bool orphan = parent && !tables[key.parent].contains(*parent);
      if (orphan && !deleted) return false;
      if (orphan && key.on_delete == Action::kSetNull) child->second[key.columns[0]].reset();
      child =
          orphan && key.on_delete == Action::kCascade ? children.erase(child) : std::next(child);
    }
  }
  return true;
}

}  // namespace cellsync
