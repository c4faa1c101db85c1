#include "connectors/postgres/snapshot.h"

#include <algorithm>

#include "connectors/postgres/own_tables.h"
#include "connectors/postgres/parking.h"
#include "connectors/postgres/sequences.h"
#include "connectors/postgres/statements.h"
#include "core/model/row_keys.h"

namespace cellsync {
namespace {

constexpr size_t kFirstChunkRows = 50;
constexpr size_t kChunkRows = 2000;
constexpr size_t kChunkBytes = size_t{4} << 20U;

using Rows = StatusOr<std::vector<Row>>;

class PostgresSnapshot final : public Snapshot {
 public:
  PostgresSnapshot(std::unique_ptr<PostgresConnection> connection, const Model& model)
      : connection_(std::move(connection)), model_(model) {}

  Task<Status> Begin(uint64_t epoch) {
    return connection_->Run<Status>([this, epoch](Sql& sql) -> Status {
      connection_->NeverReconnect();
      RETURN_IF_ERROR(sql.Do(
          "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL "
          "idle_in_transaction_session_timeout = '10min'; SET LOCAL cursor_tuple_fraction = 1"));
      ASSIGN_OR_RETURN(state_, RequireStored(sql));
      if (state_.position.epoch != epoch)
        return Surprise("a `migrate` or `reset` has run meanwhile");
      ASSIGN_OR_RETURN(sequences_, ReadLastValues(sql, model_));
      ASSIGN_OR_RETURN(parked_, ReadParked(sql, model_));
      for (const Table& table : model_.tables) {
        ASSIGN_OR_RETURN(const int64_t rows, EstimateRows(sql, table.sql_name));
        expected_rows_ += rows;
      }
      return OkStatus();
    });
  }

  const Stored& State() const override { return state_; }
  const std::vector<int64_t>& Sequences() const override { return sequences_; }
  int64_t ExpectedRows() const override { return expected_rows_; }

  Task<Rows> NextRows(const Table& table) override {
    return connection_->Run<Rows>([this, &table](Sql& sql) { return Read(sql, table); });
  }

  Task<StatusOr<std::vector<Remembered>>> ReadOutcomes(uint64_t after_seq, size_t most) override {
    return connection_->Run<StatusOr<std::vector<Remembered>>>(
        [=](Sql& sql) { return ReadRemembered(sql, after_seq, most); });
  }

 private:
  enum class Stage : uint8_t { kIdle, kTable, kParked };

  Rows Read(Sql& sql, const Table& table) {
    if (stage_ == Stage::kIdle) {
      RETURN_IF_ERROR(
          sql.Do("CLOSE ALL; DECLARE source NO SCROLL CURSOR FOR " + SelectRows(table)));
      stage_ = Stage::kTable;
      chunk_rows_ = kFirstChunkRows;
    }
    std::vector<Row> rows;
    while (stage_ == Stage::kTable && rows.empty()) {
      ASSIGN_OR_RETURN(rows, sql.Rows(fmt::format("FETCH {} FROM source", chunk_rows_)));
      if (rows.empty()) {
        stage_ = Stage::kParked;
        rows = ParkedRowsOf(table);
        break;
      }
      chunk_rows_ =
          std::clamp<size_t>(kChunkBytes * rows.size() / (1 + TextBytes(rows)), 1, kChunkRows);
      if (!parked_.empty())
        std::erase_if(
            rows, [&](const Row& row) { return parked_.contains({table.id, RowKey(table, row)}); });
    }
    if (rows.empty()) stage_ = Stage::kIdle;
    return rows;
  }

  std::vector<Row> ParkedRowsOf(const Table& table) const {
    std::vector<Row> rows;
    for (const auto& [key, row] : parked_) {
      if (key.first == table.id && row.wanted) rows.push_back(row.wanted.Unpacked());
    }
    return rows;
  }

  std::unique_ptr<PostgresConnection> connection_;
  const Model& model_;
  Stored state_;
  std::vector<int64_t> sequences_;
  ParkedRows parked_;
  int64_t expected_rows_ = 0;
  Stage stage_ = Stage::kIdle;
  size_t chunk_rows_ = 0;
};

}  // namespace

Task<StatusOr<std::unique_ptr<Snapshot>>> OpenPostgresSnapshot(
    std::unique_ptr<PostgresConnection> connection, const Model& model, uint64_t epoch) {
  auto snapshot = std::make_unique<PostgresSnapshot>(std::move(connection), model);
  CO_RETURN_IF_ERROR(co_await snapshot->Begin(epoch));
  co_return std::unique_ptr<Snapshot>(std::move(snapshot));
}

}  // namespace cellsync
