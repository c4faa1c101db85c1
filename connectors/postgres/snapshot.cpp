#include "connectors/postgres/snapshot.h"

#include <algorithm>

#include "connectors/postgres/inbox.h"
#include "connectors/postgres/own_tables.h"
#include "connectors/postgres/parked_rows.h"
#include "connectors/postgres/residents.h"
#include "connectors/postgres/row_search.h"
#include "connectors/postgres/sequences.h"
#include "connectors/postgres/statements.h"
#include "core/model/row_keys.h"
#include "core/sql/syntax.h"

namespace cellsync {
namespace {

using Rows = StatusOr<std::vector<Row>>;

class PostgresSnapshot final : public Snapshot {
 public:
  PostgresSnapshot(std::unique_ptr<PostgresConnection> connection, const Model& model)
      : connection_(std::move(connection)), model_(model) {}

  Task<Status> Begin(uint64_t epoch) {
    return connection_->Run<Status>([this, epoch](Sql& sql) -> Status {
      std::vector<std::string> tables;
      for (const Table& table : model_.tables) {
        if (!table.sql_name.empty() && !table.is_only_in_postgres) tables.push_back(table.sql_name);
      }
      RETURN_IF_ERROR(sql.Begin(Sql::Isolation::kSnapshot, tables));
      connection_->NeverReconnect();
      RETURN_IF_ERROR(
          sql.Do("SET LOCAL idle_in_transaction_session_timeout = '10min'; SET LOCAL search_path = "
                 "pg_catalog"));
      ASSIGN_OR_RETURN(state_, RequireStored(sql));
      if (state_.position.epoch != epoch)
        return Surprise("a `migrate` or `reset` has run meanwhile");
      if (state_.turn && state_.turn->phase == Turn::Phase::kLost)
        return Unavailable("{} has lost a turn, which a daemon has yet to write again", sql.Name());
      if (state_.turn) {
        ASSIGN_OR_RETURN(tables_in_inbox_, ReadInboxTables(sql, state_.turn->id));
      }
      ASSIGN_OR_RETURN(sequences_, ReadLastValues(sql, model_));

      ASSIGN_OR_RETURN(const Value decided_ms,
                       sql.One(fmt::format("SELECT decided_ms FROM {} ORDER BY seq DESC LIMIT 1",
                                           sql.Own("outcomes"))));
      last_decided_ = absl::FromUnixMillis(IntegerOf(decided_ms));
      for (const Table& table : model_.tables) {
        const bool has_full_pass =
            !table.family || !table.indexes.empty() || !table.counters.empty();
        if (table.is_only_in_postgres || !has_full_pass) continue;
        ASSIGN_OR_RETURN(const int64_t rows, EstimateRows(sql, table.sql_name));
        expected_rows_ += rows;
      }
      return OkStatus();
    });
  }

  const Stored& State() const override { return state_; }
  const std::vector<int64_t>& Sequences() const override { return sequences_; }
  absl::Time LastDecided() const override { return last_decided_; }
  int64_t ExpectedRows() const override { return expected_rows_; }

  Task<Rows> NextRows(const Table& table, bool only_resident) override {
    return connection_->Run<Rows>(
        [this, &table, only_resident](Sql& sql) { return Read(sql, table, only_resident); });
  }

  std::vector<std::string> TakeTombstones() override { return std::exchange(tombstones_, {}); }

  Task<StatusOr<int64_t>> CountRows(const Table& table) override {
    return connection_->Run<StatusOr<int64_t>>(
        [this, &table](Sql& sql) { return Count(sql, table); });
  }

  Task<StatusOr<std::vector<Remembered>>> ReadOutcomes(uint64_t after_seq, size_t most) override {
    return connection_->Run<StatusOr<std::vector<Remembered>>>([this, after_seq, most](Sql& sql) {
      return ReadRemembered(sql, after_seq, most, state_.has_old_format);
    });
  }

 private:
  enum class Stage : uint8_t { kIdle, kInbox, kTable, kParked };

  static std::string SelectParked(const Sql& sql, const Table& table, std::string_view columns,
                                  std::string_view condition) {
    return fmt::format("SELECT {} FROM {} WHERE table_name = {} AND {}", columns, sql.Own("parked"),
                       QuoteLiteral(table.name), condition);
  }

  Status ReadParkedKeys(Sql& sql, const Table& table) {
    RETURN_IF_ERROR(sql.Stream(SelectParked(sql, table, "row_key, wanted IS NOT NULL", "true")));
    for (;;) {
      ASSIGN_OR_RETURN(const std::vector<Row> keys, sql.NextRows());
      if (keys.empty()) return OkStatus();
      for (const Row& key : keys) overlaid_[key[0].value_or("")] = key[1] == "t";
    }
  }

  StatusOr<int64_t> Count(Sql& sql, const Table& table) {
    ASSIGN_OR_RETURN(const Value parked,
                     sql.One(SelectParked(sql, table, "id", "true") + " LIMIT 1"));
    if (!parked && !tables_in_inbox_.contains(table.name)) {
      ASSIGN_OR_RETURN(const Value count, sql.One("SELECT count(*) FROM " + table.sql_name));
      return IntegerOf(count);
    }
    for (int64_t count = 0;;) {
      ASSIGN_OR_RETURN(const std::vector<Row> rows, Read(sql, table, false));
      if (rows.empty()) return count;
      count += std::ssize(rows);
    }
  }

  Status DropCold(Sql& sql, const Table& table, std::vector<Row>& rows) const {
    const auto family_of = [&](const Row& row) {
      return std::string(FamilyKey(table, RowKey(table, row)));
    };
    std::vector<Value> families;
    std::ranges::transform(rows, std::back_inserter(families), family_of);
    ASSIGN_OR_RETURN(const TextSet resident, ReadResidentsAmong(sql, HeadOf(table), families));
    std::erase_if(rows, [&](const Row& row) { return !resident.contains(family_of(row)); });
    return OkStatus();
  }

  const Table& HeadOf(const Table& table) const { return model_.tables[table.family.value_or(0)]; }

  // Some of the rows that the turn has changed, as they were before it. None at the end.
  Rows ReadUndone(Sql& sql, const Table& table, bool only_resident) {
    std::vector<Row> rows;
    while (state_.turn && inbox_after_ && rows.empty()) {
      ASSIGN_OR_RETURN(InboxPage page,
                       ReadInboxPage(sql, model_, state_.turn->id, *inbox_after_, &table));
      inbox_after_ = page.is_last ? std::nullopt : std::optional(page.through);
      for (Change& change : page.changes) {
        if (change.before) rows.push_back(change.before.Unpacked());
        overlaid_[std::move(change.key)] = static_cast<bool>(change.before);
      }
      if (only_resident) RETURN_IF_ERROR(DropCold(sql, table, rows));
    }
    return rows;
  }

  // Some of the table's rows of resident families. None at the end.
  Rows ReadResident(Sql& sql, const Table& table) {
    const RowSearch search = RowSearch::ByFamily(table);
    for (;;) {
      ASSIGN_OR_RETURN(std::vector<Row> found,
                       families_.empty() ? Rows(std::vector<Row>()) : sql.NextRows());
      std::vector<Row> rows;
      for (Row& row : found) {
        const size_t place = TakePlace(row);
        if (search.IsOtherSpelling(row, families_[place])) continue;
        has_rows_[place] = true;
        rows.push_back(std::move(row));
      }
      if (!rows.empty()) return rows;
      if (!found.empty()) continue;
      for (size_t i = 0; table.HeadsFamily() && i < families_.size(); ++i) {
        const auto overlaid = overlaid_.find(families_[i]);
        if (!(overlaid != overlaid_.end() ? overlaid->second : has_rows_[i]))
          tombstones_.push_back(families_[i]);
      }
      ASSIGN_OR_RETURN(families_, ReadResidents(sql, HeadOf(table), families_after_));
      if (families_.empty()) return rows;
      has_rows_.assign(families_.size(), false);
      RETURN_IF_ERROR(sql.Stream(search.Query(families_)));
    }
  }

  Rows Read(Sql& sql, const Table& table, bool only_resident) {
    if (stage_ == Stage::kIdle) {
      overlaid_.clear();
      families_after_.clear();
      if (state_.turn && tables_in_inbox_.contains(table.name))
        inbox_after_ = state_.turn->absorbed_through;
      stage_ = Stage::kInbox;
    }
    if (stage_ == Stage::kInbox) {
      ASSIGN_OR_RETURN(std::vector<Row> undone, ReadUndone(sql, table, only_resident));
      if (!undone.empty()) return undone;
      RETURN_IF_ERROR(ReadParkedKeys(sql, table));
      RETURN_IF_ERROR(only_resident ? sql.Do("SET LOCAL enable_seqscan = off")
                                    : sql.Stream(SelectRows(table)));
      stage_ = Stage::kTable;
    }
    while (stage_ == Stage::kTable) {
      ASSIGN_OR_RETURN(std::vector<Row> rows,
                       only_resident ? ReadResident(sql, table) : sql.NextRows());
      if (rows.empty()) {
        if (only_resident) RETURN_IF_ERROR(sql.Do("SET LOCAL enable_seqscan TO DEFAULT"));
        // A parked row is always resident.
        RETURN_IF_ERROR(sql.Stream(SelectParked(sql, table, "wanted", "wanted IS NOT NULL")));
        stage_ = Stage::kParked;
      }
      if (!overlaid_.empty())
        std::erase_if(rows, [&](const Row& row) { return overlaid_.contains(RowKey(table, row)); });
      if (!rows.empty()) return rows;
    }
    ASSIGN_OR_RETURN(std::vector<Row> rows, sql.NextRows());
    for (Row& row : rows) {
      ASSIGN_OR_RETURN(const PackedRow wanted, ParkedState(table, row[0]));
      row = wanted.Unpacked();
    }
    if (rows.empty()) stage_ = Stage::kIdle;
    return rows;
  }

  std::unique_ptr<PostgresConnection> connection_;
  const Model& model_;
  Stored state_;
  std::vector<int64_t> sequences_;
  std::set<std::string> tables_in_inbox_;
  // Of the table that is being read.
  std::optional<int64_t> inbox_after_;
  TextMap<bool> overlaid_;             // Whether the row with each such key exists.
  std::vector<std::string> families_;  // Whose rows are on their way.
  std::vector<bool> has_rows_;
  std::string families_after_;
  std::vector<std::string> tombstones_;
  absl::Time last_decided_;
  int64_t expected_rows_ = 0;
  Stage stage_ = Stage::kIdle;
};

}  // namespace

Task<StatusOr<std::unique_ptr<Snapshot>>> OpenPostgresSnapshot(
    std::unique_ptr<PostgresConnection> connection, const Model& model, uint64_t epoch) {
  auto snapshot = std::make_unique<PostgresSnapshot>(std::move(connection), model);
  CO_RETURN_IF_ERROR(co_await snapshot->Begin(epoch));
  co_return std::unique_ptr<Snapshot>(std::move(snapshot));
}

}  // namespace cellsync
