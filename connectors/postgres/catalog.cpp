#include "connectors/postgres/catalog.h"

#include "core/base/text.h"
#include "core/model/fingerprint.h"
#include "core/sql/syntax.h"
#include "core/values/array.h"

namespace cellsync {
namespace {

// Each part is a JSON array in the form of schema.proto, for the table `t`. Columns that only some
// PostgreSQL versions have are read through to_jsonb.

// `chain` leads from a column's type through domains and an array to the type that is stored.
constexpr std::string_view kColumns = R"sql(
SELECT jsonb_agg(described ORDER BY a.attnum) FROM pg_attribute a
LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum),
LATERAL (
  WITH RECURSIVE chain(oid, modifier, arrays, depth) AS (
    SELECT a.atttypid, a.atttypmod, 0, 0
    UNION ALL
    SELECT CASE y.typtype WHEN 'd' THEN y.typbasetype ELSE y.typelem END,
           greatest(modifier, y.typtypmod), arrays + (y.typtype <> 'd')::int, depth + 1
    FROM chain JOIN pg_type y USING (oid) WHERE y.typtype = 'd' OR y.typinput = 'array_in'::regproc
  ), types AS (SELECT * FROM chain JOIN pg_type USING (oid)),
  stored AS (SELECT *, arrays <= 1 AND a.attndims <= 1 AS flat FROM types ORDER BY depth DESC LIMIT 1),
  preset AS (SELECT coalesce(pg_get_expr(d.adbin, d.adrelid),
                             (SELECT pg_get_expr(typdefaultbin, 0) FROM types WHERE depth = 0)) AS sql)
  SELECT jsonb_build_object(
    'name', a.attname,
    'number', a.attnum,
    'declared_type', format_type(a.atttypid, a.atttypmod),
    'base_type', CASE WHEN flat AND typnamespace = 'pg_catalog'::regnamespace THEN typname END,
    'modifier', modifier,
    'array', arrays > 0,
    'is_enum', flat AND typtype = 'e',
    'labels', (SELECT jsonb_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = stored.oid),
    'cast_type', (SELECT format_type(oid, -1) FROM types WHERE typtype <> 'd' ORDER BY depth LIMIT 1),
    'own_types', (SELECT jsonb_agg(jsonb_build_object('name', typname, 'of_elements', arrays > 0) ORDER BY depth)
                  FROM types WHERE typtype IN ('d', 'e')),
    'not_null', a.attnotnull OR EXISTS (SELECT FROM types WHERE typnotnull AND arrays = 0),
    'default_sql', preset.sql,
    'generated', a.attgenerated <> '',
    'always_identity', a.attidentity = 'a',
    'sequence', (
      SELECT jsonb_build_object('sql_name', seqrelid::regclass::text, 'start', seqstart::text,
               'increment', seqincrement::text, 'cycles', seqcycle,
               'last', CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END::text)
      FROM pg_sequence WHERE seqrelid = CASE WHEN a.attidentity <> ''
        THEN pg_get_serial_sequence(t.oid::regclass::text, a.attname)::regclass
        ELSE to_regclass(replace(substring(preset.sql FROM '^nextval\(''(.*)''::regclass\)$'), '''''', '''')) END),
    'domain_checks', (
      SELECT jsonb_agg(jsonb_build_object('name', name, 'sql', sql, 'of_elements', arrays > 0) ORDER BY depth DESC, name)
      FROM (SELECT conname, pg_get_expr(conbin, 0), arrays, depth
            FROM types JOIN pg_constraint ON contypid = types.oid AND contype = 'c'
            UNION ALL
            SELECT typname, 'VALUE IS NOT NULL', arrays, depth FROM types WHERE typnotnull AND arrays > 0
           ) checks(name, sql, arrays, depth)),
    'collation', (
      SELECT jsonb_build_object('icu', provider = 'i', 'nondeterministic', NOT collisdeterministic,
               'order', CASE provider WHEN 'c' THEN coalesce(own->>'collcollate', db->>'datcollate') ELSE locale END,
               'letters', CASE provider WHEN 'c' THEN coalesce(own->>'collctype', db->>'datctype') ELSE locale END)
      FROM pg_collation l, pg_database b,
      LATERAL (SELECT CASE WHEN collprovider <> 'd' THEN to_jsonb(l) END, CASE collprovider WHEN 'd' THEN to_jsonb(b) END) j(own, db),
      LATERAL (SELECT coalesce(own->>'collprovider', db->>'datlocprovider', 'c'),
                      coalesce(own->>'colllocale', own->>'colliculocale', own->>'collcollate',
                               db->>'datlocale', db->>'daticulocale')) p(provider, locale)
      WHERE l.oid = a.attcollation AND b.datname = current_database()))
  FROM stored, preset
) c(described)
WHERE a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped)sql";

constexpr std::string_view kIndexes = R"sql(
SELECT jsonb_agg(jsonb_build_object(
  'name', r.relname, 'unique', indisunique, 'primary', indisprimary,
  'deferrable', condeferrable, 'deferred', condeferred,
  'nulls_equal', to_jsonb(i)->'indnullsnotdistinct',
  'special_equality',
    EXISTS (SELECT FROM pg_opclass WHERE oid = ANY (indclass) AND NOT opcdefault AND opcnamespace <> 'pg_catalog'::regnamespace)
    OR EXISTS (SELECT FROM pg_collation WHERE oid = ANY (indcollation) AND NOT collisdeterministic),
  'keys', (SELECT jsonb_agg(pg_get_indexdef(indexrelid, n, false) ORDER BY n) FROM generate_series(1, indnkeyatts) n),
  'included', (SELECT jsonb_agg(pg_get_indexdef(indexrelid, n, false) ORDER BY n) FROM generate_series(indnkeyatts + 1, indnatts) n),
  'predicate', pg_get_expr(indpred, indrelid)) ORDER BY r.relname)
FROM pg_index i JOIN pg_class r ON r.oid = indexrelid JOIN pg_am m ON m.oid = r.relam
LEFT JOIN pg_constraint k ON conindid = indexrelid AND conrelid = indrelid AND contype IN ('p', 'u')
WHERE indrelid = t.oid AND indisready AND amname = 'btree')sql";

// A row that fits no partition is refused like one that fails a CHECK, so it becomes one.
constexpr std::string_view kChecks = R"sql(
SELECT jsonb_agg(jsonb_build_object('name', name, 'sql', sql) ORDER BY name) FROM (
  SELECT conname::text, pg_get_expr(conbin, conrelid) FROM pg_constraint WHERE conrelid = t.oid AND contype = 'c'
  UNION ALL
  SELECT n.relname || '_partitions',
         concat_ws(' OR ', 'false', 'NOT ' || pg_get_partition_constraintdef(n.oid), bounds)
  FROM pg_partitioned_table p JOIN pg_class n ON n.oid = p.partrelid,
  LATERAL (SELECT string_agg(pg_get_partition_constraintdef(c.oid), ' OR ' ORDER BY c.relname),
                  sum(1.0 / substring(pg_get_expr(c.relpartbound, c.oid) FROM '^FOR VALUES WITH \(modulus (\d+)')::int)
           FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid WHERE inhparent = n.oid) children(bounds, hashed)
  WHERE n.oid = ANY (t.tree) AND p.partdefid = 0 AND coalesce(hashed, 0) < 0.999999999
) checks(name, sql))sql";

constexpr std::string_view kForeignKeys = R"sql(
SELECT jsonb_agg(jsonb_build_object(
  'name', conname, 'parent', confrelid::regclass::text,
  'columns', (SELECT jsonb_agg(attname ORDER BY n) FROM unnest(conkey) WITH ORDINALITY u(attnum, n)
              JOIN pg_attribute USING (attnum) WHERE attrelid = conrelid),
  'parent_columns', (SELECT jsonb_agg(attname ORDER BY n) FROM unnest(confkey) WITH ORDINALITY u(attnum, n)
                     JOIN pg_attribute USING (attnum) WHERE attrelid = confrelid),
  'columns_to_null', (SELECT jsonb_agg(attname ORDER BY attnum) FROM pg_attribute
                      WHERE attrelid = conrelid AND to_jsonb(k)->'confdelsetcols' @> to_jsonb(attnum)),
  'on_delete', confdeltype, 'on_update', confupdtype, 'deferred', condeferred, 'match_full', confmatchtype = 'f',
  'trigger', (SELECT min(tgname::text COLLATE "C") FROM pg_trigger WHERE tgconstraint = k.oid AND tgrelid = confrelid)) ORDER BY conname)
FROM pg_constraint k WHERE conrelid = t.oid AND contype = 'f' AND conparentid = 0)sql";

constexpr std::string_view kObstacles = R"sql(
SELECT jsonb_agg(jsonb_build_object('name', name, 'what', what) ORDER BY name) FROM (
  SELECT name, min(what) FROM (
    SELECT tgname, 'a trigger' FROM pg_trigger
    WHERE tgrelid = ANY (t.tree) AND NOT tgisinternal AND tgenabled IN ('O', 'A') AND tgtype & 28 <> 0 AND tgname <> 'cellsync_guard'
    UNION ALL
    SELECT rulename, 'a rule' FROM pg_rewrite WHERE ev_class = t.oid
    UNION ALL
    SELECT conname, 'an exclusion constraint' FROM pg_constraint WHERE conrelid = ANY (t.tree) AND contype = 'x'
    UNION ALL
    SELECT conname, 'a foreign key from ' || conrelid::regclass::text || ', which is not cached' FROM pg_constraint
    WHERE confrelid = ANY (t.tree) AND conparentid = 0 AND conrelid <> ALL ($2::oid[])
    UNION ALL
    SELECT conname, 'a constraint of one partition' FROM pg_constraint
    WHERE conrelid = ANY (t.tree) AND conrelid <> t.oid AND contype IN ('c', 'f') AND conparentid = 0 AND coninhcount = 0
    UNION ALL
    SELECT relname, 'a unique index of one partition' FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indrelid = ANY (t.tree) AND indrelid <> t.oid AND indisunique AND NOT relispartition
  ) found(name, what) GROUP BY name
) obstacles(name, what))sql";

const std::string& DescribeQuery() {
  static const std::string kQuery =
      fmt::format(R"sql(
    SELECT jsonb_build_object('tables', jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
      'sql_name', t.oid::regclass::text, 'oid', t.oid::bigint, 'columns', ({}), 'indexes', ({}), 'checks', ({}), 'foreign_keys', ({}), 'obstacles', ({}),
      'partitions', (SELECT jsonb_agg(p::regclass::text ORDER BY p::regclass::text COLLATE "C") FROM unnest(t.tree) p WHERE p <> t.oid))) ORDER BY t.n))
    FROM (SELECT oid, n, oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(oid))
          FROM unnest($1::oid[]) WITH ORDINALITY u(oid, n)) t(oid, n, tree))sql",
                  kColumns, kIndexes, kChecks, kForeignKeys, kObstacles);
  return kQuery;
}

StatusOr<std::string> FindTable(Sql& sql, const schema::Table& table) {
  const std::string& source = table.settings().source();
  const std::string name = source.empty() ? QuoteIdentifier(table.name()) : source;
  const auto rows = sql.Rows(
      "SELECT oid, relkind = 'p' OR (relkind = 'r' AND NOT EXISTS (SELECT FROM pg_inherits WHERE "
      "oid IN (inhparent, inhrelid))), "
      "relispartition, relpersistence = 'p' FROM pg_class WHERE oid = to_regclass($1)",
      {name});
  if (!rows.ok())
    return absl::IsUnavailable(rows.status())
               ? rows.status()
               : Invalid("table {}: {}", table.name(), Message(rows.status()));
  if (rows->empty()) {
    ASSIGN_OR_RETURN(const auto others, sql.Rows("SELECT relname FROM pg_class WHERE relkind IN "
                                                 "('r', 'p') AND pg_table_is_visible(oid)"));
    std::vector<std::string> names;
    for (const Row& other : others) names.push_back(other[0].value_or(""));
    return Invalid("table {}: {} has no table {}{}", table.name(), sql.Name(), name,
                   Suggestion(table.name(), names));
  }
  const Row& found = rows->front();
  if (found[1] != "t" || found[2] == "t") {
    return Invalid(
        "table {}: {} is a view, a partition or part of an inheritance tree; only ordinary and "
        "partitioned tables can be cached",
        table.name(), name);
  }
  if (found[3] != "t")
    return Invalid("table {}: {} is unlogged, so a crash would empty it", table.name(), name);
  return found[0].value_or("");
}

}  // namespace

StatusOr<schema::Schema> ReadCatalogWithin(Sql& sql, const schema::Schema& wanted) {
  if (wanted.tables().empty()) return Invalid("the configuration has no [tables.NAME]");
  std::vector<Value> oids;
  for (const schema::Table& table : wanted.tables()) {
    ASSIGN_OR_RETURN(oids.emplace_back(), FindTable(sql, table));
  }
  // With no search path every name is printed with its schema, the same for every role.
  ASSIGN_OR_RETURN(const Value path, sql.One("SHOW search_path"));
  RETURN_IF_ERROR(sql.Do("SET LOCAL search_path = pg_catalog"));
  ASSIGN_OR_RETURN(const Value json,
                   sql.One(DescribeQuery(), {ArrayLiteral(oids), ArrayLiteral(oids)}));
  RETURN_IF_ERROR(sql.Do("SELECT set_config('search_path', $1, true)", {path.value_or("")}));
  ASSIGN_OR_RETURN(const schema::Schema found, SchemaFromJson(json.value_or("")));
  schema::Schema described = wanted;
  for (int i = 0; i < found.tables_size(); ++i)
    described.mutable_tables(i)->MergeFrom(found.tables(i));
  return described;
}

StatusOr<schema::Schema> ReadCatalog(Sql& sql, const schema::Schema& wanted) {
  RETURN_IF_ERROR(sql.Do("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"));
  ASSIGN_OR_RETURN(schema::Schema described, ReadCatalogWithin(sql, wanted));
  RETURN_IF_ERROR(sql.Do("COMMIT"));
  return described;
}

}  // namespace cellsync
