#include "connectors/postgres/own_tables.h"

#include <absl/strings/escaping.h>

#include <array>
#include <utility>

#include "core/model/fingerprint.h"
#include "core/sql/syntax.h"
#include "core/values/array.h"

namespace cellsync {
namespace {

constexpr int64_t kFormat = 1;
constexpr size_t kChunkBytes = size_t{16} << 20U;

// Rows of text, sent as one array a column.
template <size_t N>
class Batch {
 public:
  Batch(Sql& sql, std::string statement) : sql_(sql), statement_(std::move(statement)) {}

  Status Add(const std::array<Value, N>& row) {
    for (size_t i = 0; i < N; ++i) {
      const Value& value = row.at(i);
      columns_.at(i).AddNullable(value);
      bytes_ += 1 + (value ? value->size() : 0);
    }
    return bytes_ < kChunkBytes ? OkStatus() : Send();
  }

  Status Send() {
    if (std::exchange(bytes_, 0) == 0) return OkStatus();
    Sql::Parameters parameters;
    for (ArrayLiteralBuilder& column : columns_)
      parameters.push_back(std::exchange(column, {}).Finish());
    return sql_.Do(statement_, parameters);
  }

 private:
  Sql& sql_;
  const std::string statement_;
  std::array<ArrayLiteralBuilder, N> columns_;
  size_t bytes_ = 0;
};

Status WriteCursors(Sql& sql, const Cursors& cursors) {
  Batch<5> batch(sql, fmt::format(R"(
    INSERT INTO {} SELECT * FROM unnest($1::text[], $2::int[], $3::bigint[], $4::bigint[], $5::bigint[])
    ON CONFLICT (topic, partition) DO UPDATE SET next_offset = excluded.next_offset,
      last_offset = excluded.last_offset, last_published_ms = excluded.last_published_ms)",
                                  sql.Own("offsets")));
  for (const auto& [partition, cursor] : cursors) {
    RETURN_IF_ERROR(
        batch.Add({partition.topic, std::to_string(partition.number), std::to_string(cursor.next),
                   std::to_string(cursor.last), std::to_string(cursor.last_published_ms)}));
  }
  return batch.Send();
}

Status WriteOutcomes(Sql& sql, const Flush& flush) {
  Batch<5> batch(sql, fmt::format("INSERT INTO {} SELECT * FROM unnest($1::bigint[], $2::text[], "
                                  "$3::bigint[], $4::bigint[], $5::text[])",
                                  sql.Own("outcomes")));
  for (const Remembered& item : flush.outcomes) {
    RETURN_IF_ERROR(batch.Add({std::to_string(item.seq), item.id, std::to_string(item.published_ms),
                               std::to_string(item.decided_ms), item.outcome}));
  }
  RETURN_IF_ERROR(batch.Send());
  if (flush.forgotten_through == 0) return OkStatus();
  return sql.Do(fmt::format("DELETE FROM {} WHERE seq <= $1", sql.Own("outcomes")),
                {std::to_string(flush.forgotten_through)});
}

// After a `reset` the same offset can be rejected again.
Status WriteRejected(Sql& sql, const std::vector<Rejected>& rejected) {
  Batch<8> batch(sql, fmt::format(R"(
    INSERT INTO {} SELECT topic, partition, n, code, message, decode(payload, 'base64'), seq, to_timestamp(ms / 1000.0)
    FROM unnest($1::text[], $2::int[], $3::bigint[], $4::text[], $5::text[], $6::text[], $7::bigint[], $8::bigint[])
      v(topic, partition, n, code, message, payload, seq, ms)
    ON CONFLICT (topic, partition, "offset") DO UPDATE SET code = excluded.code, message = excluded.message,
      payload = excluded.payload, seq = excluded.seq, rejected_at = excluded.rejected_at)",
                                  sql.Own("rejected")));
  for (const Rejected& item : rejected) {
    RETURN_IF_ERROR(
        batch.Add({item.partition.topic, std::to_string(item.partition.number),
                   std::to_string(item.offset), item.code, item.message,
                   item.payload ? Value(absl::Base64Escape(*item.payload)) : std::nullopt,
                   std::to_string(item.seq), std::to_string(item.decided_ms)}));
  }
  return batch.Send();
}

// A sequence never goes back.
Status AdvanceSequence(Sql& sql, const Sequence& sequence, int64_t last) {
  if (sequence.sql_name.empty()) return OkStatus();
  return sql.Do(fmt::format("SELECT setval($1, $2) FROM {} WHERE $2 {} last_value",
                            sequence.sql_name, sequence.increment > 0 ? ">=" : "<="),
                {sequence.sql_name, std::to_string(last)});
}

StatusOr<Position> ToPosition(const Value& text) {
  const auto position = Position::Parse(text.value_or(""));
  if (!position)
    return Unsafe("cellsync's `state` table holds no position; restore it from a backup");
  return *position;
}

}  // namespace

Status CreateOwnTables(Sql& sql) {
  // CREATE SCHEMA IF NOT EXISTS needs the right to create one even where it exists.
  ASSIGN_OR_RETURN(
      const Value exists,
      sql.One("SELECT nspname FROM pg_namespace WHERE nspname = $1", {sql.OwnSchema()}));
  const std::string schema = QuoteIdentifier(sql.OwnSchema());
  if (!exists) RETURN_IF_ERROR(sql.Do("CREATE SCHEMA " + schema));
  return sql.Do(fmt::format(R"(
    CREATE TABLE {0}.state (
      single boolean PRIMARY KEY DEFAULT true CHECK (single), format int NOT NULL, position text NOT NULL,
      seq bigint NOT NULL, buckets text[] NOT NULL, schema jsonb NOT NULL, former jsonb[] NOT NULL,
      flushed_at timestamptz NOT NULL DEFAULT now());
    CREATE TABLE {0}.offsets (
      topic text, partition int, next_offset bigint NOT NULL, last_offset bigint NOT NULL,
      last_published_ms bigint NOT NULL, PRIMARY KEY (topic, partition));
    CREATE TABLE {0}.moves (bucket int PRIMARY KEY, cell text NOT NULL, rows_per_second bigint NOT NULL);
    CREATE TABLE {0}.outcomes (
      seq bigint PRIMARY KEY, id text NOT NULL, published_ms bigint NOT NULL, decided_ms bigint NOT NULL, outcome text NOT NULL);
    CREATE TABLE {0}.rejected (
      topic text, partition int, "offset" bigint, code text NOT NULL, message text NOT NULL, payload bytea,
      seq bigint NOT NULL, rejected_at timestamptz NOT NULL, PRIMARY KEY (topic, partition, "offset"));
    CREATE INDEX ON {0}.rejected (rejected_at);
    CREATE INDEX ON {0}.rejected (seq);
    CREATE TABLE {0}.dead_letters (sent_through bigint NOT NULL);
    INSERT INTO {0}.dead_letters VALUES (0);
    CREATE TABLE {0}.parked (
      id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, table_name text NOT NULL, row_key text NOT NULL,
      stored jsonb, wanted jsonb, message text NOT NULL,
      parked_at timestamptz NOT NULL DEFAULT now(), tried_at timestamptz NOT NULL DEFAULT now()))",
                            schema));
}

StatusOr<std::optional<Stored>> FindStored(Sql& sql) {
  ASSIGN_OR_RETURN(const Value table, sql.One("SELECT to_regclass($1)", {sql.Own("state")}));
  if (!table) return std::nullopt;
  ASSIGN_OR_RETURN(const Value format, sql.One("SELECT format FROM " + sql.Own("state")));
  if (IntegerOf(format) != kFormat) {
    return Unsafe(
        "{}: cellsync's tables have format {}, and this cellsync reads format {}; use a newer one",
        sql.Name(), format.value_or("none"), kFormat);
  }
  ASSIGN_OR_RETURN(
      const auto state,
      sql.Rows("SELECT position, seq, to_jsonb(buckets), schema FROM " + sql.Own("state")));
  const Row& row = state.at(0);
  Stored stored;
  ASSIGN_OR_RETURN(stored.position, ToPosition(row[0]));
  stored.seq = IntegerOf(row[1]);
  for (const Value& cell : Elements({.array = true}, row[2].value_or("")))
    stored.buckets.push_back(cell.value_or(""));
  ASSIGN_OR_RETURN(stored.schema, SchemaFromJson(row[3].value_or("")));
  ASSIGN_OR_RETURN(const auto former, sql.Rows("SELECT unnest(former) FROM " + sql.Own("state")));
  for (const Row& json : former) {
    ASSIGN_OR_RETURN(stored.former.emplace_back(), SchemaFromJson(json[0].value_or("")));
  }
  ASSIGN_OR_RETURN(
      const auto offsets,
      sql.Rows("SELECT topic, partition, next_offset, last_offset, last_published_ms FROM " +
               sql.Own("offsets")));
  for (const Row& offset : offsets) {
    stored.cursors[{.topic = offset[0].value_or(""),
                    .number = static_cast<int32_t>(IntegerOf(offset[1]))}] = {
        .next = IntegerOf(offset[2]),
        .last = IntegerOf(offset[3]),
        .last_published_ms = IntegerOf(offset[4])};
  }
  return stored;
}

StatusOr<Stored> RequireStored(Sql& sql) {
  ASSIGN_OR_RETURN(std::optional<Stored> stored, FindStored(sql));
  if (!stored)
    return Unsafe("{} has no cellsync tables in schema {}; run `cellsync migrate`", sql.Name(),
                  sql.OwnSchema());
  return *std::move(stored);
}

Status WriteStored(Sql& sql, const Stored& stored) {
  ArrayLiteralBuilder former;
  for (const schema::Schema& schema : stored.former) former.Add(SchemaToJson(schema));
  RETURN_IF_ERROR(
      sql.Do(fmt::format(R"(
    INSERT INTO {} (format, position, seq, buckets, schema, former) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (single) DO UPDATE
    SET position = excluded.position, seq = excluded.seq, buckets = excluded.buckets, schema = excluded.schema,
      former = excluded.former)",
                         sql.Own("state")),
             {std::to_string(kFormat), stored.position.Text(), std::to_string(stored.seq),
              ArrayLiteral({stored.buckets.begin(), stored.buckets.end()}),
              SchemaToJson(stored.schema), std::move(former).Finish()}));
  RETURN_IF_ERROR(
      sql.Do(fmt::format("DELETE FROM {}; DELETE FROM {}", sql.Own("offsets"), sql.Own("moves"))));
  return WriteCursors(sql, stored.cursors);
}

StatusOr<Position> ReadStoredPosition(Sql& sql) {
  ASSIGN_OR_RETURN(const Value text, sql.One("SELECT position FROM " + sql.Own("state")));
  return ToPosition(text);
}

StatusOr<Position> BeginWriting(Sql& sql) {
  // For unnest the planner prefers joins that read the whole table.
  const std::string begin = fmt::format(R"(
    BEGIN; SET LOCAL cellsync.unguarded = on; SET LOCAL application_name = 'cellsync flush';
    SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL lock_timeout = '3s';
    SELECT position FROM {} FOR UPDATE)",
                                        sql.Own("state"));
  const auto text = sql.One(begin);
  if (text.ok()) {
    RETURN_IF_ERROR(sql.Do("SET LOCAL lock_timeout = 0"));
    return ToPosition(*text);
  }
  if (!sql.TimedOutOnLock()) return text.status();
  // The idle timeout misses a daemon that froze halfway through sending a statement.
  RETURN_IF_ERROR(sql.Do("ROLLBACK"));
  sql.Do(R"(SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
            WHERE relation = $1::regclass AND datname = current_database() AND application_name = 'cellsync flush'
              AND wait_event_type = 'Client' AND state_change < now() - interval '3s')",
         {sql.Own("state")})
      .IgnoreError();
  return text.status();
}

Status WriteProgress(Sql& sql, const Model& model, const Flush& flush) {
  RETURN_IF_ERROR(WriteCursors(sql, flush.cursors));
  for (const auto& [bucket, cell] : flush.moved) {
    RETURN_IF_ERROR(sql.Do(fmt::format("UPDATE {} SET buckets[$1::int + 1] = $2", sql.Own("state")),
                           {std::to_string(bucket), cell}));
    RETURN_IF_ERROR(
        sql.Do(fmt::format("DELETE FROM {} WHERE bucket = $1 AND cell = $2", sql.Own("moves")),
               {std::to_string(bucket), cell}));
  }
  RETURN_IF_ERROR(WriteOutcomes(sql, flush));
  RETURN_IF_ERROR(WriteRejected(sql, flush.rejected));
  for (const auto& [sequence, last] : flush.sequences)
    RETURN_IF_ERROR(AdvanceSequence(sql, model.sequences[sequence], last));
  return sql.Do(
      fmt::format(
          "UPDATE {} SET position = $1, seq = greatest(seq, $2), flushed_at = clock_timestamp()",
          sql.Own("state")),
      {flush.to.Text(), std::to_string(flush.seq.value_or(0))});
}

StatusOr<WantedMoves> ReadMoves(Sql& sql) {
  ASSIGN_OR_RETURN(
      const auto rows,
      sql.Rows(fmt::format(
          "SELECT bucket, cell, rows_per_second FROM {}, {} WHERE cell <> buckets[bucket + 1]",
          sql.Own("moves"), sql.Own("state"))));
  WantedMoves moves;
  for (const Row& row : rows) {
    moves.cells[IntegerOf(row[0])] = row[1].value_or("");
    moves.rows_per_second = IntegerOf(row[2]);
  }
  return moves;
}

Status WriteMoves(Sql& sql, const WantedMoves& moves) {
  RETURN_IF_ERROR(sql.Do("DELETE FROM " + sql.Own("moves")));
  Batch<3> batch(
      sql, fmt::format("INSERT INTO {} SELECT * FROM unnest($1::int[], $2::text[], $3::bigint[])",
                       sql.Own("moves")));
  for (const auto& [bucket, cell] : moves.cells)
    RETURN_IF_ERROR(
        batch.Add({std::to_string(bucket), cell, std::to_string(moves.rows_per_second)}));
  return batch.Send();
}

StatusOr<std::vector<int64_t>> ReadLastValues(Sql& sql, const Model& model) {
  std::vector<int64_t> values;
  for (const Sequence& sequence : model.sequences) {
    ASSIGN_OR_RETURN(
        const Value last,
        sql.One("SELECT last_value - CASE WHEN is_called THEN 0 ELSE $1::bigint END FROM " +
                    sequence.sql_name,
                {std::to_string(sequence.increment)}));
    values.push_back(IntegerOf(last));
  }
  // Rows that were loaded with their ids leave a sequence behind.
  for (const Table& table : model.tables) {
    const Column& first = table.columns[table.key[0]];
    if (!first.sequence) continue;
    const Sequence& sequence = model.sequences[*first.sequence];
    ASSIGN_OR_RETURN(
        const Value text,
        sql.One(fmt::format("SELECT {}({}) FROM {}", sequence.increment > 0 ? "max" : "min",
                            QuoteIdentifier(first.name), table.sql_name)));
    auto used = ToNumber(text.value_or(""));
    if (!used || !sequence.IsPast(*used, values[*first.sequence])) continue;
    values[*first.sequence] = sequence.IsPast(*used, sequence.last) ? sequence.last : *used;
  }
  return values;
}

StatusOr<std::vector<Remembered>> ReadRemembered(Sql& sql, uint64_t after_seq, size_t most) {
  ASSIGN_OR_RETURN(auto rows,
                   sql.Rows(fmt::format("SELECT id, seq, published_ms, decided_ms, outcome FROM {} "
                                        "WHERE seq > $1 ORDER BY seq LIMIT $2",
                                        sql.Own("outcomes")),
                            {std::to_string(after_seq), std::to_string(most)}));
  std::vector<Remembered> outcomes;
  outcomes.reserve(rows.size());
  for (Row& row : rows) {
    outcomes.push_back({.id = std::move(row[0]).value_or(""),
                        .seq = static_cast<uint64_t>(IntegerOf(row[1])),
                        .published_ms = IntegerOf(row[2]),
                        .decided_ms = IntegerOf(row[3]),
                        .outcome = std::move(row[4]).value_or("")});
  }
  return outcomes;
}

}  // namespace cellsync
