#include "connectors/postgres/own_tables.h"

#include <utility>

#include "connectors/postgres/batch.h"
#include "connectors/postgres/capture.h"
#include "connectors/postgres/guards.h"
#include "connectors/postgres/progress.h"
#include "connectors/postgres/turn_schema.h"
#include "connectors/postgres/turn_table.h"
#include "core/model/fingerprint.h"
#include "core/sql/syntax.h"
#include "core/values/array.h"

namespace cellsync {
namespace {

constexpr int64_t kFormat = 2;

// A publication refuses updates of a table that has no key, and `json` keeps a row's spelling.
constexpr std::string_view kFromFormat1 = R"(
  ALTER TABLE {0}.offsets ADD last_checksum bigint NOT NULL DEFAULT 0;
  ALTER TABLE {0}.dead_letters ADD PRIMARY KEY (sent_through);
  ALTER TABLE {0}.parked ALTER stored TYPE json, ALTER wanted TYPE json, ADD parents bigint[];
  CREATE INDEX ON {0}.parked USING hash (row_key);
  CREATE INDEX ON {0}.parked USING gin (parents) WITH (fastupdate = off);
  CREATE INDEX ON {0}.parked (id) WHERE parents IS NULL;
  CREATE INDEX ON {0}.parked (tried_at, id);
  ALTER TABLE {0}.outcomes DROP published_ms, ADD cells bigint NOT NULL DEFAULT -1;
  CREATE TABLE {0}.repeats (LIKE {0}.outcomes INCLUDING INDEXES);
  CREATE TABLE {0}.resident (
    table_name text COLLATE "C", name text COLLATE "C", row_key text NOT NULL, PRIMARY KEY (table_name, name));
  CREATE TABLE {0}.lease (
    single boolean PRIMARY KEY DEFAULT true CHECK (single), holder bigint NOT NULL DEFAULT 0,
    daemon text NOT NULL DEFAULT '', beats bigint NOT NULL DEFAULT 0, beat_at timestamptz NOT NULL DEFAULT now());
  INSERT INTO {0}.lease DEFAULT VALUES;
  UPDATE {0}.state SET format = 2)";

// Whoever may use the table $1 gets the same rights on the new table $2, which no grant has named.
constexpr std::string_view kSameGrants = R"(
    SELECT format('GRANT %s ON %s TO %s', string_agg(DISTINCT privilege_type, ', '), $2::regclass,
                  CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
    FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) WHERE oid = $1::regclass GROUP BY grantee)";

Status GrantAlike(Sql& sql, std::string_view model, std::string_view table) {
  ASSIGN_OR_RETURN(const auto grants,
                   sql.Rows(std::string(kSameGrants), {sql.Own(model), sql.Own(table)}));
  for (const Row& grant : grants) RETURN_IF_ERROR(sql.Do(grant[0].value_or("")));
  return OkStatus();
}

StatusOr<std::vector<Remembered>> ReadOutcomesOf(Sql& sql, std::string_view table,
                                                 uint64_t after_seq, size_t most,
                                                 bool has_old_format) {
  const Page page{.columns = has_old_format ? "id, seq, decided_ms, outcome, -1 AS cells"
                                            : "id, seq, decided_ms, outcome, cells",
                  .from = sql.Own(table) + " WHERE seq > $1",
                  .order = "seq",
                  .bytes = "octet_length(id) + octet_length(outcome)",
                  .most_rows = most};
  ASSIGN_OR_RETURN(auto rows, sql.Rows(page.Query(), {std::to_string(after_seq)}));
  std::vector<Remembered> outcomes;
  outcomes.reserve(rows.size());
  for (Row& row : rows) {
    outcomes.push_back({.id = std::move(row[0]).value_or(""),
                        .seq = static_cast<uint64_t>(IntegerOf(row[1])),
                        .decided_ms = IntegerOf(row[2]),
                        .outcome = std::move(row[3]).value_or(""),
                        .cells = static_cast<CellSet>(IntegerOf(row[4]))});
  }
  return outcomes;
}

Status CheckFormat(const Sql& sql, const Value& format) {
  if (IntegerOf(format) >= 1 && IntegerOf(format) <= kFormat) return OkStatus();
  return Unsafe(
      "{}: cellsync's tables have format {}, and this cellsync reads up to format {}; use a newer "
      "one",
      sql.Name(), format.value_or("none"), kFormat);
}

Status ToFormat2(Sql& sql) {
  RETURN_IF_ERROR(sql.Do(fmt::format(kFromFormat1, QuoteIdentifier(sql.OwnSchema()))));
  RETURN_IF_ERROR(CreateTurnSchema(sql));
  for (const char* table :
       {"repeats", "resident", "lease", "turn", "inbox", "visits", "lost_entries", "handed_over"})
    RETURN_IF_ERROR(GrantAlike(sql, "outcomes", table));
  // New tables have no state yet.
  ASSIGN_OR_RETURN(const Value json, sql.One("SELECT schema FROM " + sql.Own("state")));
  ASSIGN_OR_RETURN(const schema::Schema schema, SchemaFromJson(json.value_or("{}")));
  RETURN_IF_ERROR(SetCapture(sql, schema));
  return StrengthenGuards(sql);
}

Status Upgrade(Sql& sql) {
  const Status status = ToFormat2(sql);
  return IsUnsafe(status)
             ? Within("cellsync's tables need an upgrade; run `cellsync migrate` as their owner",
                      status)
             : status;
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
  // Format 1, so that new tables and upgraded ones cannot differ.
  RETURN_IF_ERROR(sql.Do(fmt::format(R"(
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
                                     schema)));
  return Upgrade(sql);
}

StatusOr<std::optional<Stored>> FindStored(Sql& sql) {
  ASSIGN_OR_RETURN(const Value table, sql.One("SELECT to_regclass($1)", {sql.Own("state")}));
  if (!table) return std::nullopt;
  ASSIGN_OR_RETURN(const Value format, sql.One("SELECT format FROM " + sql.Own("state")));
  RETURN_IF_ERROR(CheckFormat(sql, format));
  ASSIGN_OR_RETURN(
      const auto state,
      sql.Rows("SELECT position, seq, to_jsonb(buckets), schema FROM " + sql.Own("state")));
  const Row& row = state.at(0);
  Stored stored;
  stored.has_old_format = IntegerOf(format) < kFormat;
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
      sql.Rows(fmt::format(
          "SELECT topic, partition, next_offset, last_offset, last_published_ms, {} FROM {}",
          stored.has_old_format ? "0" : "last_checksum", sql.Own("offsets"))));
  for (const Row& offset : offsets) {
    stored.cursors[{.topic = offset[0].value_or(""),
                    .number = static_cast<int32_t>(IntegerOf(offset[1]))}] = {
        .next = IntegerOf(offset[2]),
        .last = IntegerOf(offset[3]),
        .last_published_ms = IntegerOf(offset[4]),
        .last_checksum = IntegerOf(offset[5])};
  }
  if (!stored.has_old_format) {
    ASSIGN_OR_RETURN(stored.turn, ReadTurn(sql));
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
  RETURN_IF_ERROR(sql.Begin());
  // For unnest the planner prefers joins that read the whole table.
  const std::string lock = fmt::format(R"(
    SET LOCAL cellsync.unguarded = on; SET LOCAL application_name = 'cellsync flush'; SET LOCAL timezone TO DEFAULT;
    SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL lock_timeout = '3s';
    SELECT position, format FROM {} FOR UPDATE)",
                                       sql.Own("state"));
  const auto state = sql.Rows(lock);
  if (state.ok()) {
    const Row row = state->empty() ? Row(2) : state->front();
    ASSIGN_OR_RETURN(const Position position, ToPosition(row[0]));
    RETURN_IF_ERROR(CheckFormat(sql, row[1]));
    RETURN_IF_ERROR(sql.Do("SET LOCAL lock_timeout = 0"));
    if (IntegerOf(row[1]) < kFormat) RETURN_IF_ERROR(Upgrade(sql));
    return position;
  }
  if (!sql.TimedOutOnLock()) return state.status();
  // The idle timeout misses a daemon that froze halfway through sending a statement.
  RETURN_IF_ERROR(sql.RollBack());
  sql.Do(R"(SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
            WHERE relation = $1::regclass AND datname = current_database() AND application_name IN ('cellsync flush', 'cellsync hand-over')
              AND wait_event_type = 'Client' AND state_change < now() - interval '3s')",
         {sql.Own("state")})
      .IgnoreError();
  return state.status();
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

StatusOr<std::vector<Remembered>> ReadRemembered(Sql& sql, uint64_t after_seq, size_t most,
                                                 bool has_old_format) {
  return ReadOutcomesOf(sql, "outcomes", after_seq, most, has_old_format);
}

StatusOr<std::vector<Remembered>> ReadRepeats(Sql& sql) {
  constexpr size_t kRepeatsAtOnce = 20'000;
  return ReadOutcomesOf(sql, "repeats", 0, kRepeatsAtOnce, false);
}

Status ForgetFormerSchemas(Sql& sql, const Position& position) {
  return sql.Do(fmt::format("UPDATE {} SET former = '{{}}' WHERE position = $1", sql.Own("state")),
                {position.Text()});
}

}  // namespace cellsync
