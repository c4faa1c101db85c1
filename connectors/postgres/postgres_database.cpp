#include "connectors/postgres/postgres_database.h"

#include <spdlog/spdlog.h>

#include "connectors/postgres/catalog.h"
#include "connectors/postgres/own_tables.h"
#include "connectors/postgres/parking.h"
#include "connectors/postgres/progress.h"
#include "connectors/postgres/sequences.h"
#include "connectors/postgres/snapshot.h"
#include "connectors/postgres/statements.h"

namespace cellsync {
namespace {

constexpr size_t kParkedRetriedAtOnce = 500;

// Each is tried when the one before it was refused.
enum class Care : uint8_t {
  kAllOrNothing,
  kParkRefused,
  // A deferred constraint names no row when it fails, so here none is deferred.
  kParkRefusedAtOnce,
};

Status WriteRows(Sql& sql, const Model& model, const std::vector<RowWrite>& writes, Care care) {
  if (writes.empty()) return OkStatus();
  ASSIGN_OR_RETURN(ParkedRows parked, ReadParked(sql, model));
  const std::string test_deferred = "SET CONSTRAINTS ALL IMMEDIATE";
  if (care == Care::kAllOrNothing && parked.empty()) {
    for (const Statement& statement : Schedule(model, writes)) {
      RETURN_IF_ERROR(RunStatement(sql, model.tables[statement.table], statement, statement.rows));
    }
    return sql.Do(test_deferred);
  }
  const size_t parked_before = parked.size();
  Parking parking(sql, model, std::move(parked));
  if (care == Care::kParkRefusedAtOnce) RETURN_IF_ERROR(sql.Do(test_deferred));
  RETURN_IF_ERROR(parking.Write(writes));
  RETURN_IF_ERROR(sql.Do(test_deferred));
  RETURN_IF_ERROR(parking.Retry(parking.Touched(), false));
  if (parking.Rows().size() > parked_before) {
    spdlog::warn("PostgreSQL refused rows, and {} are now parked; see `cellsync parked list`",
                 parking.Rows().size());
  }
  return parking.Save();
}

Status StoreFlush(Sql& sql, const Model& model, const Flush& flush) {
  ASSIGN_OR_RETURN(const Position position, BeginWriting(sql));
  // An earlier attempt did commit, and its answer was lost.
  if (position == flush.to) return sql.Do("ROLLBACK");
  if (position != flush.from)
    return Surprise("PostgreSQL is at journal offset {}, not {}", position.offset,
                    flush.from.offset);
  RETURN_IF_ERROR(sql.Do("SAVEPOINT rows"));
  Status written;
  for (const Care care : {Care::kAllOrNothing, Care::kParkRefused, Care::kParkRefusedAtOnce}) {
    written = WriteRows(sql, model, flush.writes, care);
    if (!IsRefusal(written)) break;
    RETURN_IF_ERROR(sql.Do("ROLLBACK TO rows"));
  }
  RETURN_IF_ERROR(written);
  RETURN_IF_ERROR(WriteProgress(sql, model, flush));
  return sql.Do("COMMIT");
}

StatusOr<size_t> RetryLongestWaiting(Sql& sql, const Model& model, uint64_t epoch) {
  ASSIGN_OR_RETURN(
      const auto waiting,
      sql.Rows(fmt::format("SELECT table_name, row_key FROM {} ORDER BY tried_at LIMIT {}",
                           sql.Own("parked"), kParkedRetriedAtOnce)));
  if (waiting.empty()) return 0;
  ASSIGN_OR_RETURN(const Position position, BeginWriting(sql));
  if (position.epoch != epoch) return Surprise("a `migrate` or `reset` has run meanwhile");
  ASSIGN_OR_RETURN(ParkedRows parked, ReadParked(sql, model));
  std::vector<ParkedRows::key_type> chosen;
  for (const Row& row : waiting) {
    const Table* table = model.FindTable(row[0].value_or(""));
    if (table != nullptr && parked.contains({table->id, row[1].value_or("")}))
      chosen.emplace_back(table->id, row[1].value_or(""));
  }
  Parking parking(sql, model, std::move(parked));
  RETURN_IF_ERROR(parking.Retry(std::move(chosen), false));
  RETURN_IF_ERROR(parking.Save());
  RETURN_IF_ERROR(sql.Do("COMMIT"));
  return parking.Rows().size();
}

}  // namespace

Task<StatusOr<Stored>> PostgresDatabase::ReadStored() {
  return Run<StatusOr<Stored>>([](Sql& sql) -> StatusOr<Stored> {
    RETURN_IF_ERROR(sql.Do("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"));
    ASSIGN_OR_RETURN(Stored stored, RequireStored(sql));
    RETURN_IF_ERROR(sql.Do("COMMIT"));
    return stored;
  });
}

Task<StatusOr<Position>> PostgresDatabase::ReadPosition() {
  return Run<StatusOr<Position>>(ReadStoredPosition);
}

Task<StatusOr<schema::Schema>> PostgresDatabase::Describe(const schema::Schema& wanted) {
  return Run<StatusOr<schema::Schema>>([&wanted](Sql& sql) { return ReadCatalog(sql, wanted); });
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

Task<StatusOr<WantedMoves>> PostgresDatabase::ReadWantedMoves() {
  return Run<StatusOr<WantedMoves>>(ReadMoves);
}

Task<Status> PostgresDatabase::Store(const Model& model, const Flush& flush) {
  return Run<Status>([&model, &flush](Sql& sql) { return StoreFlush(sql, model, flush); });
}

Task<StatusOr<size_t>> PostgresDatabase::RetryParked(const Model& model, uint64_t epoch) {
  return Run<StatusOr<size_t>>(
      [&model, epoch](Sql& sql) { return RetryLongestWaiting(sql, model, epoch); });
}

Task<Status> PostgresDatabase::DropRejected(absl::Time before) {
  return Run<Status>([before](Sql& sql) {
    return sql.Do(fmt::format("DELETE FROM {0} WHERE ctid = ANY (ARRAY(SELECT ctid FROM {0} WHERE "
                              "rejected_at < to_timestamp($1::numeric / 1000) LIMIT 100000))",
                              sql.Own("rejected")),
                  {std::to_string(std::max<int64_t>(absl::ToUnixMillis(before), 0))});
  });
}

Task<StatusOr<std::unique_ptr<Snapshot>>> PostgresDatabase::OpenSnapshot(const Model& model,
                                                                         uint64_t epoch) {
  return OpenPostgresSnapshot(std::make_unique<PostgresConnection>(loop_, scope_, settings_), model,
                              epoch);
}

}  // namespace cellsync
