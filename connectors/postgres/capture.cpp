#include "connectors/postgres/capture.h"

#include <fmt/ranges.h>
#include <zlib.h>

#include "connectors/postgres/statements.h"
#include "core/model/build.h"
#include "core/sql/syntax.h"
#include "core/values/array.h"
#include "core/values/json.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

// Rows are captured as to_jsonb gives them, and so by name: a migration can alter a table in the
// middle of a turn. Only the columns below need more, and they are put in as text: JSON has two
// nulls, and can nest too deep to be parsed with its row.
bool NeedsOwnText(const Column& column) {
  return column.type.Element().IsJson() || column.is_virtual;
}

// Statements that set the variable `json` from the record `row`.
std::string Capturing(const Table& table, std::string_view json, std::string_view row) {
  std::string text = fmt::format("{} := to_jsonb({})", json, row);
  for (const std::string& name : table.excluded) text += " - " + QuoteLiteral(name);
  text += ';';
  for (const Column& column : table.columns) {
    if (!NeedsOwnText(column)) continue;
    // A trigger sees NULL in a virtual column.
    const std::string value =
        column.is_virtual
            ? fmt::format("(SELECT {} FROM (SELECT {}.*) stored)", column.default_sql, row)
            : fmt::format("{}.{}", row, QuoteIdentifier(column.name));
    text += fmt::format(
        " IF {0} ? {1} THEN {0} := {0} || jsonb_build_object({1}, ({2})::text); END IF;", json,
        QuoteLiteral(column.name), TextOf(column.type, value));
  }
  return text;
}

// As KeyText gives it. Nullopt for the few types whose spellings SQL cannot unify so simply.
std::optional<std::string> KeyPart(const Column& column, std::string_view json) {
  std::string text = fmt::format("({} ->> {})", json, QuoteLiteral(column.name));
  if (column.type.IsInteger() || column.type.Is(Kind::kUuid)) return text;
  if (!KeyTextIsValue(column.type)) {
    if (column.type.Is(Kind::kChar)) {
      text = fmt::format("rtrim({})", text);
    } else if (column.type.Is(Kind::kNumeric)) {
      text = fmt::format("regexp_replace({}, '[.]0*$|([.][0-9]*[1-9])0*$', '\\1')", text);
    } else {
      return std::nullopt;
    }
  }
  return fmt::format("coalesce(nullif(replace(replace({}, '%', '%25'), ':', '%3A'), ''), '%')",
                     text);
}

struct KeySql {
  std::string text;
  bool is_row_key = true;  // Otherwise several rows can have it.
};

KeySql KeyOf(const Table& table, std::string_view json) {
  KeySql key;
  std::vector<std::string> parts;
  for (const size_t column : table.key) {
    const auto part = KeyPart(table.columns[column], json);
    key.is_row_key = key.is_row_key && part;
    parts.push_back(part.value_or("''"));
  }
  key.text = fmt::format("coalesce({}, '')", fmt::join(parts, " || ':' || "));
  return key;
}

// Each costs time on every row, so a table gets only those that its types print by.
std::string Settings(const Table& table) {
  std::string settings = "SET search_path = pg_catalog, pg_temp";
  const auto has = [&](auto... kinds) {
    return std::ranges::any_of(table.columns, [&](const Column& column) {
      return column.type.IsOpaque() || ((column.type.kind == kinds) || ...);
    });
  };
  if (has(Kind::kTimestamptz)) settings += " SET timezone = 'UTC'";
  if (has(Kind::kInterval)) settings += " SET intervalstyle = postgres";
  if (has(Kind::kBytea)) settings += " SET bytea_output = hex";
  if (has(Kind::kReal, Kind::kDouble)) settings += " SET extra_float_digits = 1";
  if (has(Kind::kOpaque))
    settings +=
        " SET datestyle = 'ISO, YMD' SET lc_monetary FROM CURRENT SET quote_all_identifiers = off";
  return settings;
}

constexpr std::string_view kBody = R"sql(
#variable_conflict use_column
-- {settings}
<<cellsync>> DECLARE
  before jsonb; after jsonb; before_key text; after_key text; gone record;
BEGIN
  IF TG_OP = 'TRUNCATE' THEN
    IF EXISTS (SELECT FROM {parked} WHERE table_name = {name}) THEN {refuse} END IF;
    FOR gone IN EXECUTE format('SELECT * FROM %s WHERE tableoid = %s', coalesce(pg_partition_root(TG_RELID), TG_RELID), TG_RELID) LOOP
      {capture_gone}
      before_key := {before_key};
      INSERT INTO {inbox} VALUES ({turn}, hashtextextended(before_key, 0), {name}, cellsync.before::text, NULL);
    END LOOP;
    RETURN NULL;
  END IF;
  IF TG_OP <> 'INSERT' THEN {capture_old} before_key := {before_key}; END IF;
  IF TG_OP <> 'DELETE' THEN {capture_new} after_key := {after_key}; END IF;
  IF current_setting('cellsync.has_parked', true) = 'true' THEN
    IF EXISTS (SELECT FROM {parked} WHERE table_name = {name} AND {is_this_row}) THEN {refuse} END IF;
  END IF;
  IF before_key <> after_key THEN
    INSERT INTO {inbox} VALUES ({turn}, hashtextextended(before_key, 0), {name}, cellsync.before::text, NULL);
    before := NULL;
  END IF;
  INSERT INTO {inbox} VALUES ({turn}, hashtextextended(coalesce(after_key, before_key), 0), {name}, cellsync.before::text, cellsync.after::text);
  RETURN NULL;
END)sql";

// Redis has another version of such a row than the table, so the two changes could not be joined.
constexpr std::string_view kRefusal = R"sql(
      RAISE object_not_in_prerequisite_state USING MESSAGE = format('that row of %I is parked', TG_TABLE_NAME),
        HINT = 'See "cellsync parked list".';)sql";

std::string Body(const Sql& sql, const Table& table) {
  const KeySql before = KeyOf(table, "cellsync.before");
  return fmt::format(
      kBody, fmt::arg("inbox", sql.Own("inbox")), fmt::arg("parked", sql.Own("parked")),
      fmt::arg("name", QuoteLiteral(table.name)), fmt::arg("settings", Settings(table)),
      fmt::arg("turn", "current_setting('cellsync.turn')::bigint"), fmt::arg("refuse", kRefusal),
      fmt::arg("capture_gone", Capturing(table, "cellsync.before", "gone")),
      fmt::arg("capture_old", Capturing(table, "cellsync.before", "OLD")),
      fmt::arg("capture_new", Capturing(table, "cellsync.after", "NEW")),
      fmt::arg("before_key", before.text),
      fmt::arg("after_key", KeyOf(table, "cellsync.after").text),
      fmt::arg("is_this_row", before.is_row_key ? "row_key IN (before_key, after_key)" : "true"));
}

// It stays the same from one `migrate` to the next, so that triggers can stay too.
std::string FunctionStem(const std::string& table) {
  const auto* bytes = reinterpret_cast<const Bytef*>(table.data());
  return fmt::format("capture_{:08x}{:08x}", crc32_z(0, bytes, table.size()),
                     adler32_z(1, bytes, table.size()));
}

// Its end tells written_elsewhere() whether the inbox gets the table's rows whole.
std::string FunctionName(const Table& table) {
  return FunctionStem(table.name) + (table.excluded.empty() ? "" : "_partly");
}

// $1 is a table, and $2 its function. Triggers go on the partitions that hold rows. The guard's
// name sorts before the one for TRUNCATE, so the guard has taken any turn by then.
constexpr std::string_view kTriggerStatements = R"sql(
SELECT unnest(ARRAY[
  CASE WHEN t.oid IS NOT NULL AND NOT is_sound THEN format('DROP TRIGGER %I ON %s', name, c.oid::regclass) END,
  CASE WHEN NOT is_sound THEN format(
    'CREATE TRIGGER %I %s ON %s FOR EACH %s WHEN (pg_catalog.current_setting(''cellsync.turn'', true) <> '''') EXECUTE FUNCTION %s()',
    name, occasion, c.oid::regclass, unit, $2::regproc) END,
  CASE WHEN pg_has_role(relowner, 'USAGE') AND NOT (is_sound AND tgenabled = 'A')
    THEN format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER %I', c.oid::regclass, name) END])
FROM pg_class c
CROSS JOIN (VALUES ('cellsync_capture', 'AFTER INSERT OR UPDATE OR DELETE', 'ROW'), ('cellsync_truncate', 'BEFORE TRUNCATE', 'STATEMENT')) v(name, occasion, unit)
LEFT JOIN pg_trigger t ON tgrelid = c.oid AND tgname = name,
LATERAL (SELECT coalesce(tgfoid = $2::regproc AND tgenabled IN ('O', 'A'), false)) s(is_sound)
WHERE relkind = 'r' AND c.oid = ANY (to_regclass($1)::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(to_regclass($1)))))sql";

// Its functions that no table is to have, and its triggers on tables other than the function's.
// $4 matches those of the tables that are held up, which stay as they are.
constexpr std::string_view kStaleStatements = R"sql(
SELECT format('DROP FUNCTION %s CASCADE', p.oid::regprocedure) FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
LEFT JOIN unnest($2::text[], $3::text[]) wanted(name, source) ON name = proname
WHERE nspname = $1 AND proname LIKE 'capture\_%' AND proname NOT LIKE ALL ($4::text[]) AND (name IS NULL OR EXISTS (
  SELECT FROM pg_trigger WHERE tgfoid = p.oid AND coalesce(pg_partition_root(tgrelid), tgrelid) IS DISTINCT FROM to_regclass(source))))sql";

Status RunEach(Sql& sql, std::string_view query, const Sql::Parameters& parameters) {
  ASSIGN_OR_RETURN(const auto statements, sql.Rows(std::string(query), parameters));
  for (const Row& statement : statements) {
    if (statement[0]) RETURN_IF_ERROR(sql.Do(*statement[0]));
  }
  return OkStatus();
}

}  // namespace

Status SetCapture(Sql& sql, const schema::Schema& schema) {
  ASSIGN_OR_RETURN(Model model, BuildModel(schema));
  std::erase_if(model.tables, [](const Table& table) { return table.is_only_in_postgres; });
  std::vector<Value> names;
  std::vector<Value> sources;
  for (const Table& table : model.tables) {
    names.emplace_back(FunctionName(table));
    sources.emplace_back(table.sql_name);
  }
  std::vector<Value> spared;
  for (const schema::Table& table : schema.held_up())
    spared.emplace_back(FunctionStem(table.name()) + "%");
  RETURN_IF_ERROR(
      RunEach(sql, kStaleStatements,
              {sql.OwnSchema(), ArrayLiteral(names), ArrayLiteral(sources), ArrayLiteral(spared)}));
  for (const Table& table : model.tables) {
    const std::string function = sql.Own(FunctionName(table));
    RETURN_IF_ERROR(
        sql.Do(fmt::format("CREATE OR REPLACE FUNCTION {0}() RETURNS trigger LANGUAGE plpgsql "
                           "SECURITY DEFINER {1} AS {2}; "
                           "REVOKE ALL ON FUNCTION {0} FROM PUBLIC",
                           function, Settings(table), QuoteLiteral(Body(sql, table)))));
    RETURN_IF_ERROR(RunEach(sql, kTriggerStatements, {table.sql_name, function}));
  }
  return OkStatus();
}

// A body names its function's settings, so that comparing it is enough.
StatusOr<std::set<std::string>> FindStaleCapture(Sql& sql, const schema::Schema& schema) {
  ASSIGN_OR_RETURN(const Model model, BuildModel(schema));
  std::set<std::string> stale;
  for (const Table& table : model.tables) {
    if (table.is_only_in_postgres) continue;
    ASSIGN_OR_RETURN(const Value body,
                     sql.One("SELECT prosrc FROM pg_proc WHERE oid = to_regproc($1)",
                             {sql.Own(FunctionName(table))}));
    if (body != Body(sql, table)) stale.insert(table.name);
  }
  return stale;
}

StatusOr<PackedRow> ReadCaptured(const Table& table, std::string_view json) {
  thread_local JsonParser parser;
  const auto object = parser.Parse(json);
  if (!object.ok())
    return Unsafe("a turn has written a row of {} that cannot be read: {}", table.name,
                  Message(object.status()));
  Row row(table.columns.size());
  size_t found = 0;
  for (const Json& member : **object) {
    const auto index = table.FindColumn(member.key);
    if (!index) continue;
    ++found;
    const Column& column = table.columns[*index];
    if (NeedsOwnText(column)) {
      if (!member.IsNull()) row[*index] = member.text;
    } else {
      row[*index] = FromStoredJson(column.type, member);
    }
  }
  if (found < row.size())
    return Unsafe("table {} was altered in the last turn, and a daemon has yet to follow that",
                  table.name);
  return PackedRow(row);
}

}  // namespace cellsync
