#include "connectors/postgres/catalog.h"

#include "connectors/postgres/function_catalog.h"
#include "connectors/postgres/particulars.h"
#include "core/base/text.h"
#include "core/model/build.h"
#include "core/model/fingerprint.h"
#include "core/model/table_problems.h"
#include "core/sql/syntax.h"
#include "core/values/array.h"

namespace cellsync {
namespace {

// A column that a later PostgreSQL adds to one of these catalogs may change what any of its rows
// means, as `conenforced` did. These are the columns of versions 12 to 18.
constexpr std::string_view kUnknown = R"sql(
SELECT catalog, 'the attribute ' || min(attname) || ', which this cellsync does not know' FROM (VALUES
  ('pg_attribute', 'attrelid attname atttypid attstattarget attlen attnum attndims attcacheoff atttypmod attbyval '
     'attstorage attalign attcompression attnotnull atthasdef atthasmissing attidentity attgenerated attisdropped '
     'attislocal attinhcount attcollation attacl attoptions attfdwoptions attmissingval'),
  ('pg_attrdef', 'oid adrelid adnum adbin'),
  ('pg_type', 'oid typname typnamespace typowner typlen typbyval typtype typcategory typispreferred typisdefined '
     'typdelim typrelid typsubscript typelem typarray typinput typoutput typreceive typsend typmodin typmodout '
     'typanalyze typalign typstorage typnotnull typbasetype typtypmod typndims typcollation typdefaultbin typdefault typacl'),
  ('pg_sequence', 'seqrelid seqtypid seqstart seqincrement seqmax seqmin seqcache seqcycle'),
  ('pg_collation', 'oid collname collnamespace collowner collprovider collisdeterministic collencoding collcollate '
     'collctype colliculocale colllocale collicurules collversion'),
  ('pg_index', 'indexrelid indrelid indnatts indnkeyatts indisunique indnullsnotdistinct indisprimary indisexclusion '
     'indimmediate indisclustered indisvalid indcheckxmin indisready indislive indisreplident indkey indcollation '
     'indclass indoption indexprs indpred'),
  ('pg_constraint', 'oid conname connamespace contype condeferrable condeferred conenforced convalidated conrelid '
     'contypid conindid conparentid confrelid confupdtype confdeltype confmatchtype conislocal coninhcount connoinherit '
     'conperiod conkey confkey conpfeqop conppeqop conffeqop confdelsetcols conexclop conbin')
) known(catalog, columns) JOIN pg_attribute ON attrelid = catalog::regclass
WHERE attnum > 0 AND NOT attisdropped AND attname <> ALL (string_to_array(columns, ' ')) GROUP BY catalog)sql";

// While the index `i` is rebuilt concurrently, it is the copy that is not in use.
constexpr std::string_view kIsSpareCopy = R"sql((NOT i.indisvalid AND EXISTS (
  SELECT FROM pg_index v WHERE v.indisvalid AND v.indrelid = i.indrelid
    AND (v.indisunique, v.indkey, v.indclass, v.indcollation, pg_get_expr(v.indexprs, v.indrelid), pg_get_expr(v.indpred, v.indrelid))
    IS NOT DISTINCT FROM
        (i.indisunique, i.indkey, i.indclass, i.indcollation, pg_get_expr(i.indexprs, i.indrelid), pg_get_expr(i.indpred, i.indrelid)))))sql";

// Each part is a JSON array in the form of schema.proto, for the table `t`. Columns that only some
// PostgreSQL versions have are read through to_jsonb.

// `chain` leads from a column's type through domains and an array to the type that is stored. Given
// the table, pg_get_expr takes time that grows with the square of its width.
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
  preset AS (SELECT coalesce(pg_get_expr(d.adbin, CASE WHEN a.attgenerated = '' THEN 0 ELSE d.adrelid END),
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
    'unknown', (SELECT min(what) FROM unknown WHERE CASE catalog
                  WHEN 'pg_attrdef' THEN preset.sql IS NOT NULL WHEN 'pg_collation' THEN a.attcollation <> 0
                  WHEN 'pg_sequence' THEN a.attidentity <> '' OR preset.sql LIKE 'nextval(%'
                  ELSE catalog IN ('pg_attribute', 'pg_type') END),
    'not_null', a.attnotnull AND NOT EXISTS (
        SELECT FROM pg_constraint WHERE conrelid = t.oid AND contype = 'n' AND conkey[1] = a.attnum AND NOT convalidated)
      OR EXISTS (SELECT FROM types WHERE typnotnull AND arrays = 0),
    'default_sql', preset.sql,
    'generated', a.attgenerated <> '',
    'is_virtual', a.attgenerated = 'v',
    'structured', CASE WHEN typtype = 'c' OR arrays > 0 OR EXISTS (
      SELECT FROM pg_cast WHERE castsource = stored.oid AND casttarget = 'json'::regtype AND castsource >= 16384) THEN true END,
    'equality_schema', (SELECT oprnamespace::regnamespace::text FROM pg_operator WHERE arrays = 0 AND oprname = '='
      AND oprleft = stored.oid AND oprright = stored.oid AND oprnamespace <> 'pg_catalog'::regnamespace LIMIT 1),
    'always_identity', a.attidentity = 'a',
    'sequence', (
      SELECT jsonb_build_object('sql_name', seqrelid::regclass::text, 'start', seqstart::text,
               'increment', seqincrement::text, 'cycles', seqcycle,
               'last', CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END::text)
      FROM pg_sequence WHERE seqrelid = CASE WHEN a.attidentity <> ''
        THEN pg_get_serial_sequence(t.oid::regclass::text, a.attname)::regclass
        ELSE to_regclass(replace(substring(preset.sql FROM '^nextval\(''(.*)''::regclass\)$'), '''''', '''')) END),
    'domain_checks', (
      SELECT jsonb_agg(jsonb_build_object('name', name, 'sql', sql, 'of_elements', arrays > 0,
               'unknown', (SELECT what FROM unknown WHERE catalog = 'pg_constraint')) ORDER BY depth DESC, name)
      FROM (SELECT conname, pg_get_expr(conbin, 0), arrays, depth
            FROM types JOIN pg_constraint ON contypid = types.oid AND contype = 'c'
            UNION ALL
            SELECT typname, 'VALUE IS NOT NULL', arrays, depth FROM types WHERE typnotnull AND arrays > 0
           ) checks(name, sql, arrays, depth)),
    'collation', (
      SELECT jsonb_build_object('icu', provider = 'i', 'nondeterministic', NOT collisdeterministic OR provider NOT IN ('b', 'c', 'i'),
               'own_case_rules', provider = 'b' AND locale NOT IN ('C', 'C.UTF-8', 'C.UTF8'),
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
  'unknown', (SELECT min(what) FROM unknown WHERE catalog = 'pg_index' OR catalog = 'pg_constraint' AND k.oid IS NOT NULL),
  'special_equality',
    EXISTS (SELECT FROM pg_opclass WHERE oid = ANY (indclass) AND NOT opcdefault AND opcnamespace <> 'pg_catalog'::regnamespace)
    OR EXISTS (SELECT FROM pg_collation WHERE oid = ANY (indcollation) AND NOT collisdeterministic),
  'keys', (SELECT jsonb_agg(coalesce(pg_get_indexdef(indexrelid, n, false), '') ORDER BY n) FROM generate_series(1, indnkeyatts) n),
  'included', (SELECT jsonb_agg(coalesce(pg_get_indexdef(indexrelid, n, false), '') ORDER BY n) FROM generate_series(indnkeyatts + 1, indnatts) n),
  'predicate', pg_get_expr(indpred, indrelid)) ORDER BY r.relname)
FROM pg_index i JOIN pg_class r ON r.oid = indexrelid JOIN pg_am m ON m.oid = r.relam
LEFT JOIN pg_constraint k ON conindid = indexrelid AND conrelid = indrelid AND contype IN ('p', 'u')
WHERE indisready AND NOT {spare})sql";

// A row that fits no partition is refused like one that fails a CHECK, so it becomes one.
constexpr std::string_view kChecks = R"sql(
SELECT jsonb_agg(jsonb_build_object('name', name, 'sql', sql) || more ORDER BY name) FROM (
  SELECT conname::text, pg_get_expr(conbin, conrelid),
         jsonb_build_object('not_valid', NOT convalidated, 'not_enforced', to_jsonb(k)->'conenforced' = 'false',
                            'unknown', (SELECT what FROM unknown WHERE catalog = 'pg_constraint'))
  FROM pg_constraint k WHERE conrelid = t.oid AND contype = 'c'
  UNION ALL
  SELECT n.relname || '_partitions',
         concat_ws(' OR ', 'false', 'NOT ' || pg_get_partition_constraintdef(n.oid), bounds), jsonb_build_object()
  FROM pg_partitioned_table p JOIN pg_class n ON n.oid = p.partrelid,
  LATERAL (SELECT string_agg(pg_get_partition_constraintdef(c.oid), ' OR ' ORDER BY c.relname),
                  sum(1.0 / substring(pg_get_expr(c.relpartbound, c.oid) FROM '^FOR VALUES WITH \(modulus (\d+)')::int)
           FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid WHERE inhparent = n.oid) children(bounds, hashed)
  WHERE n.oid = ANY (t.tree) AND p.partdefid = 0 AND coalesce(hashed, 0) < 0.999999999
) checks(name, sql, more))sql";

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
  'not_enforced', to_jsonb(k)->'conenforced' = 'false',
  'unknown', CASE
    WHEN to_jsonb(k)->'conperiod' = 'true' THEN 'a PERIOD'
    WHEN confmatchtype NOT IN ('s', 'f') THEN 'a MATCH type that this cellsync does not know'
    WHEN EXISTS (SELECT FROM pg_trigger WHERE tgconstraint = k.oid AND tgenabled NOT IN ('O', 'A')) THEN 'its triggers disabled'
    WHEN (SELECT name FROM zone) NOT IN ('UTC', 'Etc/UTC', 'GMT') AND EXISTS (
      SELECT FROM pg_operator WHERE oid = ANY (conpfeqop) AND (oprleft = 'timestamptz'::regtype) <> (oprright = 'timestamptz'::regtype))
      THEN 'a time zone on one side only'
    ELSE (SELECT what FROM unknown WHERE catalog = 'pg_constraint') END,
  'trigger', (SELECT min(tgname::text COLLATE "C") FROM pg_trigger WHERE tgconstraint = k.oid AND tgrelid = confrelid)) ORDER BY conname)
FROM pg_constraint k WHERE conrelid = t.oid AND contype = 'f' AND conparentid = 0)sql";

constexpr std::string_view kObstacles = R"sql(
SELECT jsonb_agg(jsonb_build_object('name', name, 'what', what) ORDER BY name) FROM (
  SELECT name, min(what) FROM (
    SELECT tgname, 'a trigger' FROM pg_trigger
    WHERE tgrelid = ANY (t.tree) AND NOT tgisinternal AND tgenabled IN ('O', 'A') AND tgtype & 28 <> 0 AND tgname NOT IN ('cellsync_guard', 'cellsync_capture')
    UNION ALL
    SELECT rulename, 'a rule' FROM pg_rewrite WHERE ev_class = t.oid
    UNION ALL
    SELECT conname, CASE contype WHEN 'x' THEN 'an exclusion constraint' WHEN 'n' THEN 'a NOT NULL that is not validated'
                    ELSE 'a kind of constraint that this cellsync does not know' END
    FROM pg_constraint WHERE conrelid = ANY (t.tree) AND contype NOT IN ('c', 'f', 'p', 'u', 't') AND NOT (contype = 'n' AND convalidated)
    UNION ALL
    SELECT relname, 'a unique index that is not a btree' FROM pg_index i JOIN pg_class r ON r.oid = indexrelid JOIN pg_am m ON m.oid = relam
    WHERE indrelid = t.oid AND indisunique AND indisready AND amname <> 'btree' AND NOT {spare}
    UNION ALL
    SELECT 'subscription', 'a subscription that writes the table' FROM pg_subscription_rel WHERE srrelid = ANY (t.tree)
    UNION ALL
    SELECT conname, 'a foreign key from ' || conrelid::regclass::text || ', which is not cached' FROM pg_constraint
    WHERE confrelid = ANY (t.tree) AND conparentid = 0 AND conrelid <> ALL ($2::oid[])
    UNION ALL
    SELECT conname, 'a constraint of one partition' FROM pg_constraint
    WHERE conrelid = ANY (t.tree) AND conrelid <> t.oid AND contype IN ('c', 'f') AND conparentid = 0 AND coninhcount = 0
    UNION ALL
    SELECT relname, 'a unique index of one partition' FROM pg_index i JOIN pg_class ON oid = indexrelid
    WHERE indrelid = ANY (t.tree) AND indrelid <> t.oid AND indisunique AND NOT relispartition AND NOT {spare}
  ) found(name, what) GROUP BY name
) obstacles(name, what))sql";

const std::string& DescribeQuery() {
  static const std::string kAnyIndexes = fmt::format(kIndexes, fmt::arg("spare", kIsSpareCopy));
  static const std::string kQuery = fmt::format(
      R"sql(
    WITH unknown(catalog, what) AS MATERIALIZED ({}), zone(name) AS MATERIALIZED (SELECT reset_val FROM pg_settings WHERE name = 'TimeZone')
    SELECT jsonb_build_object('postgres_version', current_setting('server_version_num')::int, 'time_zone', (SELECT name FROM zone),
                              'tables', jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
      'sql_name', t.oid::regclass::text, 'oid', t.oid::bigint, 'columns', ({}), 'indexes', ({} AND indrelid = t.oid AND amname = 'btree'),
  'checks', ({}), 'foreign_keys', ({}), 'obstacles', ({}), 'particulars', {},
      'partitions', (SELECT jsonb_agg(p::regclass::text ORDER BY p::regclass::text COLLATE "C") FROM unnest(t.tree) p WHERE p <> t.oid))) ORDER BY t.n))
    FROM (SELECT oid, n, oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(oid))
          FROM unnest($1::oid[]) WITH ORDINALITY u(oid, n)) t(oid, n, tree))sql",
      kUnknown, kColumns, kAnyIndexes, kChecks, kForeignKeys,
      fmt::format(kObstacles, fmt::arg("spare", kIsSpareCopy)), ParticularsSql(kAnyIndexes));
  return kQuery;
}

// Every change to a catalog makes a new version of some row. pg_partition_tree would take locks.
constexpr std::string_view kStamp = R"sql(
WITH RECURSIVE named AS (SELECT to_regclass(name)::oid AS oid, n FROM unnest($1::text[]) WITH ORDINALITY u(name, n)),
tree AS (SELECT oid FROM named UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid),
ours AS MATERIALIZED (SELECT array_agg(oid) AS oids FROM tree),
versions(version) AS (
  SELECT xmin FROM pg_class WHERE relkind IN ('r', 'p', 'i', 'I', 'S', 'c', 'v') AND relpersistence = 'p'
  UNION ALL SELECT xmin FROM pg_auth_members
  UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid = ANY (ARRAY(SELECT oid FROM pg_class WHERE relkind = 'c'))
  UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid = ANY ((SELECT oids FROM ours)::oid[]) AND attnum > 0
  UNION ALL SELECT xmin FROM pg_attrdef WHERE adrelid IN (SELECT oid FROM pg_class WHERE relpersistence <> 't')
  UNION ALL SELECT xmin FROM pg_proc WHERE oid >= 16384
  UNION ALL SELECT xmin FROM pg_index WHERE indrelid = ANY ((SELECT oids FROM ours)::oid[])
  UNION ALL SELECT xmin FROM pg_trigger WHERE tgrelid = ANY ((SELECT oids FROM ours)::oid[])
  UNION ALL SELECT xmin FROM pg_rewrite WHERE ev_class = ANY ((SELECT oids FROM ours)::oid[])
  UNION ALL SELECT xmin FROM pg_inherits WHERE inhrelid = ANY ((SELECT oids FROM ours)::oid[])
  UNION ALL SELECT xmin FROM pg_constraint WHERE NOT pg_is_other_temp_schema(connamespace)
  UNION ALL SELECT xmin FROM pg_type WHERE typtype IN ('d', 'e')
  UNION ALL SELECT xmin FROM pg_enum
  UNION ALL SELECT xmin FROM pg_sequence
  UNION ALL SELECT xmin FROM pg_namespace
  UNION ALL SELECT xmin FROM pg_subscription_rel
  UNION ALL SELECT xmin FROM pg_db_role_setting WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database())))
SELECT concat_ws(' ', count(*), sum(hashtext(version::text)), (SELECT sum(oid::bigint * n) FROM named),
                 (SELECT sum(oid::bigint) FROM pg_roles WHERE rolsuper OR rolbypassrls),
                 (SELECT reset_val FROM pg_settings WHERE name = 'TimeZone'))
FROM versions)sql";

std::string SourceOf(const schema::Table& table) {
  const std::string& source = table.settings().source();
  return source.empty() ? QuoteIdentifier(table.name()) : source;
}

// PostgreSQL prints an index as it is now, and not as the transaction's snapshot has it.
bool HasVanishedIndex(const schema::Table& table) {
  return std::ranges::any_of(table.indexes(), [](const schema::Index& index) {
    return std::ranges::count(index.keys(), "") > 0;
  });
}

StatusOr<std::string> FindTable(Sql& sql, const schema::Table& table) {
  const std::string name = SourceOf(table);
  const auto rows = sql.Rows(
      "SELECT oid, relkind = 'p' OR (relkind = 'r' AND NOT EXISTS (SELECT FROM pg_inherits WHERE "
      "oid IN (inhparent, inhrelid))), "
      "relispartition, relpersistence = 'p' FROM pg_class WHERE oid = to_regclass($1)",
      {name});
  if (!rows.ok())
    return absl::IsUnavailable(rows.status()) ? rows.status()
                                              : TableProblem(table.name(), Message(rows.status()));
  if (rows->empty()) {
    ASSIGN_OR_RETURN(const auto others, sql.Rows("SELECT relname FROM pg_class WHERE relkind IN "
                                                 "('r', 'p') AND pg_table_is_visible(oid)"));
    std::vector<std::string> names;
    for (const Row& other : others) names.push_back(other[0].value_or(""));
    return TableProblem(table.name(), fmt::format("{} has no table {}{}", sql.Name(), name,
                                                  Suggestion(table.name(), names)));
  }
  const Row& found = rows->front();
  if (found[1] != "t" || found[2] == "t") {
    return TableProblem(table.name(), name +
                                          " is a view, a partition or part of an inheritance tree; "
                                          "only ordinary and partitioned tables can be cached");
  }
  if (found[3] != "t")
    return TableProblem(table.name(), name + " is unlogged, so a crash would empty it");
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
  ASSIGN_OR_RETURN(
      const Value json,
      sql.One(DescribeQuery(), {ArrayLiteral(oids), ArrayLiteral(oids), sql.OwnSchema()}));
  RETURN_IF_ERROR(sql.Do("SELECT set_config('search_path', $1, true)", {path.value_or("")}));
  ASSIGN_OR_RETURN(const schema::Schema found, SchemaFromJson(json.value_or("")));
  if (std::ranges::any_of(found.tables(), HasVanishedIndex))
    return Unavailable("{}: an index was dropped while the catalog was being read", sql.Name());
  schema::Schema described = wanted;
  described.set_postgres_version(found.postgres_version());
  described.set_time_zone(found.time_zone());
  for (int i = 0; i < found.tables_size(); ++i)
    described.mutable_tables(i)->MergeFrom(found.tables(i));
  RETURN_IF_ERROR(JudgeUnenforcedTriggers(sql, described));
  RETURN_IF_ERROR(MarkUnsealed(sql, described));
  for (schema::Table& table : *described.mutable_tables()) {
    if (!IsOnlyInPostgres(table)) continue;
    table.mutable_particulars()->clear_lacks_capture();
    table.mutable_particulars()->clear_has_strayed();
  }
  RETURN_IF_ERROR(DescribeFunctions(sql, described));
  return described;
}

StatusOr<schema::Schema> ReadCatalog(Sql& sql, const schema::Schema& wanted) {
  RETURN_IF_ERROR(sql.Begin(Sql::Isolation::kSnapshot));
  ASSIGN_OR_RETURN(schema::Schema described, ReadCatalogWithin(sql, wanted));
  RETURN_IF_ERROR(sql.Commit());
  return described;
}

StatusOr<std::string> ReadCatalogStamp(Sql& sql, const schema::Schema& wanted) {
  ArrayLiteralBuilder names;
  for (const schema::Table& table : wanted.tables()) names.Add(SourceOf(table));
  ASSIGN_OR_RETURN(const Value stamp, sql.One(std::string(kStamp), {std::move(names).Finish()}));
  return stamp.value_or("");
}

}  // namespace cellsync
