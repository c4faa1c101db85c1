#include "connectors/postgres/postgres_database.h"

#include <spdlog/spdlog.h>

#include "connectors/postgres/catalog.h"
#include "connectors/postgres/cold_rows.h"
#include "connectors/postgres/inbox.h"
#include "connectors/postgres/lease.h"
#include "connectors/postgres/model_change.h"
#include "connectors/postgres/own_tables.h"
#include "connectors/postgres/parking.h"
#include "connectors/postgres/progress.h"
#include "connectors/postgres/retarget.h"
#include "connectors/postgres/run_events.h"
#include "connectors/postgres/sequences.h"
#include "connectors/postgres/settle_turn.h"
#include "connectors/postgres/snapshot.h"
#include "connectors/postgres/statements.h"
#include "connectors/postgres/stored_facts.h"
#include "connectors/postgres/time_zone.h"
#include "connectors/postgres/turn_table.h"
#include "core/flush/condense.h"
#include "core/turns/rules.h"

namespace cellsync {
namespace {

// About five seconds of them.
constexpr int kAttemptsForPassingErrors = 10;
constexpr size_t kRejectedDroppedAtOnce = 50'000;

// Each is tried when the one before it was refused.
enum class Care : uint8_t {
  kAllOrNothing,
  kParkRefused,
  // A deferred constraint names no row when it fails, so here none is deferred.
  kParkRefusedAtOnce,
};

struct Writing {
  const Model& model;
  const std::vector<RowWrite>& writes;
  std::vector<Statement> statements;
  bool keeps_failing;
};

Status WriteRows(Sql& sql, const Writing& writing, Care care) {
  if (writing.writes.empty()) return OkStatus();
  Parking parking(sql, writing.model, writing.keeps_failing);
  ASSIGN_OR_RETURN(const bool meets_parked, parking.LoadFor(writing.writes));
  const std::string test_deferred = "SET CONSTRAINTS ALL IMMEDIATE";
  if (care == Care::kAllOrNothing && !meets_parked) {
    for (const Statement& statement : writing.statements)
      RETURN_IF_ERROR(
          RunStatement(sql, writing.model.tables[statement.table], statement, statement.rows));
    return sql.Do(test_deferred);
  }
  if (care == Care::kParkRefusedAtOnce) RETURN_IF_ERROR(sql.Do(test_deferred));
  RETURN_IF_ERROR(parking.Write(writing.statements, writing.writes));
  RETURN_IF_ERROR(sql.Do(test_deferred));
  RETURN_IF_ERROR(parking.RetryWritten());
  if (const size_t parked = parking.NewlyParked())
    spdlog::warn("PostgreSQL refused rows, and {} more are now parked; see `cellsync parked list`",
                 parked);
  return parking.Save();
}

// The tables may have been altered a moment ago, and then no row is to blame.
Status WriteRefused(Sql& sql, const Writing& writing) {
  Model current = writing.model;
  RETURN_IF_ERROR(Retarget(sql, current));
  const Writing again{.model = current,
                      .writes = writing.writes,
                      .statements = writing.statements,
                      .keeps_failing = writing.keeps_failing};
  Status written = WriteRows(sql, again, Care::kParkRefused);
  if (!MayBeOfRow(sql, written, writing.keeps_failing)) return written;
  RETURN_IF_ERROR(sql.Do("ROLLBACK TO rows"));
  return WriteRows(sql, again, Care::kParkRefusedAtOnce);
}

Status StoreFlush(Sql& sql, const Model& model, const Flush& flush, bool keeps_failing) {
  // Before the transaction, which must not stand idle for as long as this can take.
  const auto condensed = Condensed(model, flush.writes);
  const std::vector<RowWrite>& writes = condensed ? *condensed : flush.writes;
  const Writing writing{.model = model,
                        .writes = writes,
                        .statements = Schedule(model, writes),
                        .keeps_failing = keeps_failing};

  ASSIGN_OR_RETURN(const Position position, BeginWriting(sql));
  // An earlier attempt did commit, and its answer was lost.
  if (position == flush.to) return sql.RollBack();
  if (position != flush.from)
    return Surprise("PostgreSQL is at journal offset {}, not {}", position.offset,
                    flush.from.offset);
  RETURN_IF_ERROR(SettleTurn(sql, model, flush));
  RETURN_IF_ERROR(sql.Do("SAVEPOINT rows"));
  Status written = WriteRows(sql, writing, Care::kAllOrNothing);
  if (MayBeOfRow(sql, written, keeps_failing)) {
    RETURN_IF_ERROR(sql.Do("ROLLBACK TO rows"));
    written = WriteRefused(sql, writing);
  }
  RETURN_IF_ERROR(written);
  RETURN_IF_ERROR(WriteProgress(sql, model, flush));
  return sql.Commit();
}

StatusOr<size_t> RetryLongestWaiting(Sql& sql, const Model& model, uint64_t epoch) {
  ASSIGN_OR_RETURN(const Value any, sql.One("SELECT min(id) FROM " + sql.Own("parked")));
  if (!any) return 0;
  ASSIGN_OR_RETURN(const Position position, BeginWriting(sql));
  if (position.epoch != epoch) return Surprise("a `migrate` or `reset` has run meanwhile");
  // A retry can cascade to rows that a turn has changed, and nothing would capture that.
  ASSIGN_OR_RETURN(const std::optional<Turn> turn, ReadTurn(sql));
  if (turn) {
    RETURN_IF_ERROR(sql.RollBack());
    return 0;
  }
  ASSIGN_OR_RETURN(ParkedRows waiting, ReadLongestWaiting(sql, model));
  Parking parking(sql, model);
  RETURN_IF_ERROR(parking.Retry(std::move(waiting), false));
  RETURN_IF_ERROR(parking.Save());
  RETURN_IF_ERROR(sql.Commit());
  return parking.Released();
}

StatusOr<InboxPage> ReadNextPage(Sql& sql, const Model& model, const Turn& turn,
                                 const std::vector<int64_t>& sequences) {
  RETURN_IF_ERROR(sql.Begin(Sql::Isolation::kSnapshot));
  ASSIGN_OR_RETURN(const std::optional<Turn> now, ReadTurn(sql));
  RETURN_IF_ERROR(CheckStillClosed(turn, now));
  auto read = ReadInboxPage(sql, model, turn.id, turn.absorbed_through);
  if (IsUnsafe(read.status())) return GiveUpOnInbox(sql, model, turn.id, read.status());
  ASSIGN_OR_RETURN(InboxPage page, std::move(read));
  if (page.is_last) {
    ASSIGN_OR_RETURN(page.sequences, ReadMovedSequences(sql, model, sequences, true));
  }
  RETURN_IF_ERROR(sql.Commit());
  return page;
}

}  // namespace

Task<StatusOr<Stored>> PostgresDatabase::ReadStored() {
  return Run<StatusOr<Stored>>([](Sql& sql) -> StatusOr<Stored> {
    RETURN_IF_ERROR(sql.Begin(Sql::Isolation::kSnapshot));
    ASSIGN_OR_RETURN(Stored stored, RequireStored(sql));
    RETURN_IF_ERROR(sql.Commit());
    return stored;
  });
}

Task<StatusOr<Position>> PostgresDatabase::ReadPosition() {
  return Run<StatusOr<Position>>(ReadStoredPosition);
}

Task<StatusOr<schema::Schema>> PostgresDatabase::Describe(const schema::Schema& wanted) {
  return Run<StatusOr<schema::Schema>>([&wanted](Sql& sql) {
    sql.Disconnect();
    auto described = ReadCatalog(sql, wanted);
    // It stays loaded, so the loop reads no file for it.
    if (described.ok()) LoadPostgresZone(described->time_zone());
    return described;
  });
}

Task<StatusOr<std::string>> PostgresDatabase::ReadCatalogStamp(const schema::Schema& wanted) {
  return Run<StatusOr<std::string>>(
      [&wanted](Sql& sql) { return cellsync::ReadCatalogStamp(sql, wanted); });
}

Task<StatusOr<std::vector<int64_t>>> PostgresDatabase::ReadSequences(const Model& model,
                                                                     const Position& at) {
  return Run<StatusOr<std::vector<int64_t>>>(
      [&model, at](Sql& sql) -> StatusOr<std::vector<int64_t>> {
        ASSIGN_OR_RETURN(auto values, ReadLastValues(sql, model));
        ASSIGN_OR_RETURN(const Position position, ReadStoredPosition(sql));
        if (position != at) return Surprise("PostgreSQL's position has moved");
        return values;
      });
}

Task<StatusOr<std::vector<Remembered>>> PostgresDatabase::ReadOutcomes(uint64_t after_seq,
                                                                       size_t most) {
  return Run<StatusOr<std::vector<Remembered>>>(
      [=](Sql& sql) { return ReadRemembered(sql, after_seq, most); });
}

Task<StatusOr<std::vector<Remembered>>> PostgresDatabase::ReadOwed() {
  return Run<StatusOr<std::vector<Remembered>>>(ReadRepeats);
}

Task<StatusOr<WantedMoves>> PostgresDatabase::ReadWantedMoves() {
  return Run<StatusOr<WantedMoves>>(ReadMoves);
}

Task<StatusOr<ColdAnswer>> PostgresDatabase::ReadCold(const Model& model,
                                                      const ColdQuestion& question) {
  return Run<StatusOr<ColdAnswer>>(
      [&model, &question](Sql& sql) { return ReadColdRows(sql, model, question); });
}

Task<StatusOr<StoredFacts>> PostgresDatabase::ReadFacts(const Model& model,
                                                        const std::vector<Read>& reads) {
  return Run<StatusOr<StoredFacts>>(
      [&model, &reads](Sql& sql) { return ReadStoredFacts(sql, model, reads); });
}

Task<StatusOr<WalkedRows>> PostgresDatabase::Walk(const Model& model, const RowWalk& walk) {
  return Run<StatusOr<WalkedRows>>(
      [&model, &walk](Sql& sql) { return WalkRows(sql, model, walk); });
}

Task<StatusOr<Lease>> PostgresDatabase::ReadLease() {
  return Run<StatusOr<Lease>>(cellsync::ReadLease);
}

Task<StatusOr<bool>> PostgresDatabase::TakeLease(const Lease& seen, const Lease& own) {
  return Run<StatusOr<bool>>(
      [&seen, &own](Sql& sql) { return cellsync::TakeLease(sql, seen, own); });
}

Task<StatusOr<Lease>> PostgresDatabase::RenewLease(uint64_t holder, bool gives_up) {
  return Run<StatusOr<Lease>>(
      [=](Sql& sql) { return cellsync::RenewLease(sql, holder, gives_up); });
}

Task<Status> PostgresDatabase::Retarget(Model& model) {
  return Run<Status>([&model](Sql& sql) { return cellsync::Retarget(sql, model); });
}

Task<StatusOr<Leftovers>> PostgresDatabase::ReadLeftovers(const schema::Schema& next) {
  return Run<StatusOr<Leftovers>>([&next](Sql& sql) { return cellsync::ReadLeftovers(sql, next); });
}

Task<Status> PostgresDatabase::ChangeModel(const ModelChange& change) {
  return Run<Status>([&change](Sql& sql) { return StoreModelChange(sql, change); });
}

Task<Status> PostgresDatabase::Store(const Model& model, const Flush& flush) {
  return Run<Status>([this, &model, &flush](Sql& sql) {
    Status status =
        StoreFlush(sql, model, flush, failures_in_triggers_ >= kAttemptsForPassingErrors);
    const bool in_trigger = absl::IsUnavailable(status) && sql.LastFailure().has_context;
    failures_in_triggers_ = in_trigger ? failures_in_triggers_ + 1 : 0;
    return status;
  });
}

Task<StatusOr<HandedOver>> PostgresDatabase::HandOver(const Model& model,
                                                      const HandOverRequest& request) {
  return Run<StatusOr<HandedOver>>(
      [&model, &request](Sql& sql) { return RunEvents(sql, model, request); });
}

Task<Status> PostgresDatabase::OpenTurn(const Model& model, const TurnStart& start,
                                        absl::Duration limit) {
  return Run<Status>(
      [&model, &start, limit](Sql& sql) { return cellsync::OpenTurn(sql, model, start, limit); });
}

Task<Status> PostgresDatabase::StopAdmitting(uint64_t turn) {
  return Run<Status>([turn](Sql& sql) { return cellsync::StopAdmitting(sql, turn); });
}

Task<StatusOr<Turn>> PostgresDatabase::CloseTurn(uint64_t turn) {
  return Run<StatusOr<Turn>>([turn](Sql& sql) { return cellsync::CloseTurn(sql, turn); });
}

Task<StatusOr<InboxPage>> PostgresDatabase::ReadInbox(const Model& model, const Turn& turn,
                                                      const std::vector<int64_t>& sequences) {
  return Run<StatusOr<InboxPage>>(
      [&model, &turn, &sequences](Sql& sql) { return ReadNextPage(sql, model, turn, sequences); });
}

Task<StatusOr<std::vector<Visitor>>> PostgresDatabase::ReadVisitors() {
  return Run<StatusOr<std::vector<Visitor>>>([](Sql& sql) {
    auto visitors = cellsync::ReadVisitors(sql);
    if (visitors.ok()) EndOverstayers(sql, *visitors);
    return visitors;
  });
}

Task<StatusOr<size_t>> PostgresDatabase::RetryParked(const Model& model, uint64_t epoch) {
  return Run<StatusOr<size_t>>(
      [&model, epoch](Sql& sql) { return RetryLongestWaiting(sql, model, epoch); });
}

Task<StatusOr<size_t>> PostgresDatabase::DropRejected(absl::Time before) {
  return Run<StatusOr<size_t>>([before](Sql& sql) -> StatusOr<size_t> {
    ASSIGN_OR_RETURN(
        const SqlResult result,
        sql.Execute(
            fmt::format("DELETE FROM {0} WHERE ctid = ANY (ARRAY(SELECT ctid FROM {0} WHERE "
                        "rejected_at < to_timestamp($1::numeric / 1000) LIMIT {1}))",
                        sql.Own("rejected"), kRejectedDroppedAtOnce),
            {std::to_string(std::max<int64_t>(absl::ToUnixMillis(before), 0))}));
    return result.affected;
  });
}

Task<StatusOr<std::unique_ptr<Snapshot>>> PostgresDatabase::OpenSnapshot(const Model& model,
                                                                         uint64_t epoch) {
  return OpenPostgresSnapshot(std::make_unique<PostgresConnection>(loop_, scope_, settings_), model,
                              epoch);
}

}  // namespace cellsync
