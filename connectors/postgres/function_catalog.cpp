#include "connectors/postgres/function_catalog.h"

#include <set>

#include "core/model/fingerprint.h"
#include "core/sql/syntax.h"
#include "core/values/array.h"

namespace cellsync {
namespace {

// Past this many, a call of one that is left out is handed over.
constexpr int kMostDefinitions = 2000;

// A Column of schema.proto.
std::string ColumnSql(std::string_view name, std::string_view type, std::string_view modifier) {
  return fmt::format(R"sql(
(SELECT jsonb_build_object('name', {}, 'cast_type', format_type(y.oid, -1), 'modifier', {}, 'array', e.oid <> y.oid,
   'base_type', CASE WHEN e.typnamespace = 'pg_catalog'::regnamespace THEN e.typname END, 'is_enum', e.typtype = 'e',
   'labels', (SELECT jsonb_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = e.oid), 'structured', e.typtype IN ('c', 'd'))
 FROM pg_type y JOIN pg_type e ON e.oid = CASE WHEN y.typinput = 'array_in'::regproc THEN y.typelem ELSE y.oid END WHERE y.oid = {}))sql",
                     name, modifier, type);
}

// A field with a collation of its own counts as one of an unknown type.
std::string FieldsSql(std::string_view relation) {
  return fmt::format(R"sql(
(SELECT jsonb_agg({} || jsonb_build_object('unknown', CASE WHEN attcollation NOT IN (0, 100) THEN 'a collation' END) ORDER BY attnum)
 FROM pg_attribute WHERE attrelid = {} AND attnum > 0 AND NOT attisdropped))sql",
                     ColumnSql("attname", "atttypid", "atttypmod"), relation);
}

std::string PathSql(std::string_view setting) {
  return fmt::format(R"sql(
(SELECT jsonb_agg(CASE WHEN m[1] IS NULL THEN lower(m[2]) ELSE replace(m[1], '""', '"') END ORDER BY n)
 FROM regexp_matches({}, '"((?:[^"]|"")*)"|([^,\s]+)', 'g') WITH ORDINALITY parts(m, n)))sql",
                     setting);
}

// $1 are oids, and $2 names. A body in the standard's form is kept parsed, so it has to be printed.
constexpr std::string_view kDefinitions = R"sql(
SELECT jsonb_strip_nulls(jsonb_build_object('functions', jsonb_build_object('definitions', jsonb_agg(jsonb_build_object(
  'oid', p.oid::bigint, 'schema', nspname, 'name', proname, 'sql_name', format('%I.%I', nspname, proname), 'language', lanname,
  'body', CASE WHEN lanname = 'sql' AND prosrc = '' AND prokind = 'f'
    THEN regexp_replace(regexp_replace(substring(pg_get_functiondef(p.oid) FROM '\n((?:RETURN |BEGIN ATOMIC).*)'),
                                       '^RETURN', 'SELECT'), '^BEGIN ATOMIC(.*)END\s*$', '\1')
    WHEN lanname IN ('sql', 'plpgsql') THEN prosrc END,
  'is_volatile', provolatile = 'v', 'is_strict', proisstrict, 'is_variadic', provariadic <> 0,
  'unusable', CASE WHEN prokind <> 'f' THEN 'a procedure or an aggregate, and not a function'
    WHEN EXISTS (SELECT FROM pg_type WHERE typtype = 'p' AND (oid = ANY (proargtypes) OR oid = prorettype AND typname NOT IN ('void', 'record')))
    THEN 'a function with a pseudo-type, such as trigger or anyelement' END,
  'inputs', parameters.inputs, 'modes', parameters.modes,
  'outputs', CASE WHEN parameters.outputs IS NOT NULL THEN parameters.outputs WHEN r.typtype = 'c' THEN {fields}
                  WHEN r.typname <> 'void' THEN jsonb_build_array({result}) END,
  'returns_row', coalesce(jsonb_array_length(parameters.outputs) > 1, r.typtype = 'c'),
  'returns_set', proretset, 'returns_void', prorettype = 'void'::regtype,
  'definer', CASE WHEN prosecdef THEN pg_get_userbyid(proowner) END,
  'has_search_path', path IS NOT NULL, 'search_path', {path},
  'has_other_settings', cardinality(proconfig) > (path IS NOT NULL)::int) ORDER BY p.oid))))
FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace JOIN pg_language l ON l.oid = prolang JOIN pg_type r ON r.oid = prorettype,
LATERAL (SELECT min(substring(setting FROM '^search_path=(.*)')) FROM unnest(proconfig) setting) settings(path),
LATERAL (
  SELECT jsonb_agg(described) FILTER (WHERE mode IN ('i', 'b', 'v')), jsonb_agg(described) FILTER (WHERE mode IN ('o', 'b', 't')), jsonb_agg(mode)
  FROM (SELECT coalesce(mode::text, 'i'), {parameter} || jsonb_build_object('default_sql', pg_get_function_arg_default(p.oid, place::int))
        FROM unnest(coalesce(proallargtypes, proargtypes::oid[]), proargmodes, proargnames) WITH ORDINALITY a(type, mode, name, place)
        ORDER BY place) each_one(mode, described)
) parameters(inputs, outputs, modes)
WHERE p.oid = ANY ($1::oid[]) OR proname::text = ANY ($2::text[]) AND nspname <> 'pg_catalog')sql";

// $1 are the words of all bodies, $2 the definers, $3 the cached tables, and $4 the search path.
constexpr std::string_view kSurroundings = R"sql(
SELECT jsonb_strip_nulls(jsonb_build_object('functions', jsonb_build_object(
  'session_role', current_user, 'search_path', {path},
  'builtin_names', (SELECT jsonb_agg(DISTINCT proname) FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace AND proname::text = ANY ($1::text[])),
  'names', (SELECT jsonb_agg(named ORDER BY named ->> 'schema', named ->> 'name') FROM (
    SELECT jsonb_build_object('schema', nspname, 'name', relname, 'oid', c.oid::bigint, 'is_relation', true, 'fields', {fields})
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relname::text = ANY ($1::text[]) AND relpersistence <> 't'
    UNION ALL
    SELECT jsonb_build_object('schema', nspname, 'name', typname, 'type', {type})
    FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace WHERE typname::text = ANY ($1::text[]) AND typrelid = 0 AND nspname <> 'pg_catalog'
  ) found(named)),
  'roles', (SELECT jsonb_agg(jsonb_build_object('name', rolname,
      'schemas', (SELECT jsonb_agg(nspname ORDER BY nspname) FROM pg_namespace n WHERE has_schema_privilege(r.oid, n.oid, 'USAGE') AND nspname NOT LIKE 'pg\_t%'),
      'limited_tables', (SELECT jsonb_agg(c.oid::bigint ORDER BY c.oid) FROM pg_class c WHERE c.oid = ANY ($3::oid[]) AND (
        EXISTS (SELECT FROM unnest('{{SELECT,INSERT,UPDATE,DELETE}}'::text[]) needed WHERE NOT has_table_privilege(r.oid, c.oid, needed))
        OR relrowsecurity AND NOT (rolsuper OR rolbypassrls OR NOT relforcerowsecurity AND pg_has_role(r.oid, relowner, 'USAGE'))
        OR EXISTS (SELECT FROM pg_attrdef d JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid JOIN pg_class s ON s.oid = refobjid
                   WHERE adrelid = c.oid AND CASE WHEN s.relkind = 'S' THEN NOT has_sequence_privilege(r.oid, s.oid, 'USAGE, UPDATE') END)))
    ) ORDER BY rolname) FROM pg_roles r WHERE rolname = current_user OR rolname::text = ANY ($2::text[])),
  'redefines_operators', EXISTS (
    SELECT FROM (SELECT oid, tableoid, oprleft, oprright FROM pg_operator
                 UNION ALL SELECT oid, tableoid, castsource, casttarget FROM pg_cast WHERE castcontext <> 'e') own(oid, catalog, one, other)
    WHERE oid >= 16384 AND NOT EXISTS (SELECT FROM pg_type y WHERE y.oid IN (one, other) AND y.oid >= 16384 AND typtype NOT IN ('e', 'd'))
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = catalog AND objid = own.oid AND deptype = 'e')),
  'collation', (SELECT jsonb_build_object('icu', provider = 'i', 'own_case_rules', provider = 'b' AND locale NOT IN ('C', 'C.UTF-8', 'C.UTF8'),
      'order', CASE provider WHEN 'c' THEN db ->> 'datcollate' ELSE locale END, 'letters', CASE provider WHEN 'c' THEN db ->> 'datctype' ELSE locale END)
    FROM pg_database b, to_jsonb(b) db, coalesce(db ->> 'datlocprovider', 'c') provider, coalesce(db ->> 'datlocale', db ->> 'daticulocale') locale
    WHERE datname = current_database())))))sql";

constexpr std::string_view kExecutors = R"sql(
SELECT p.oid, rolname FROM pg_proc p, pg_roles r
WHERE p.oid = ANY ($1::oid[]) AND (rolname = current_user OR rolname::text = ANY ($2::text[]))
  AND has_function_privilege(r.oid, p.oid, 'EXECUTE') AND has_schema_privilege(r.oid, pronamespace, 'USAGE') ORDER BY 1, 2)sql";

using NameSet = std::set<std::string>;

std::string AsArray(const NameSet& names) { return ArrayLiteral({names.begin(), names.end()}); }

StatusOr<schema::Functions> Ask(Sql& sql, const std::string& query,
                                const Sql::Parameters& parameters) {
  ASSIGN_OR_RETURN(const Value json, sql.One(query, parameters));
  ASSIGN_OR_RETURN(const schema::Schema found, SchemaFromJson(json.value_or("{}")));
  return found.functions();
}

// A name that PostgreSQL cannot read is an error, which must not end the transaction.
Status Find(Sql& sql, schema::Functions::Listed& listed) {
  const std::string name =
      listed.source().empty() ? QuoteIdentifier(listed.name()) : listed.source();
  RETURN_IF_ERROR(sql.Do("SAVEPOINT finding"));
  const auto oid = sql.One(
      name.ends_with(')') ? "SELECT to_regprocedure($1)::oid" : "SELECT to_regproc($1)::oid",
      {name});
  if (absl::IsUnavailable(oid.status())) return oid.status();
  if (!oid.ok()) {
    listed.set_problem(std::string(Message(oid.status())));
  } else if (!*oid) {
    listed.set_problem(
        fmt::format("PostgreSQL has no function {}, or several; `source` can name one with its "
                    "schema and its parameters' types",
                    name));
  } else {
    listed.set_oid(static_cast<uint32_t>(IntegerOf(*oid)));
  }
  return sql.Do("ROLLBACK TO finding");
}

// Reads the listed functions, and all that any word in one of them could call. Returns those words.
StatusOr<NameSet> ReadDefinitions(Sql& sql, schema::Functions& functions) {
  static const std::string kQuery = fmt::format(
      kDefinitions, fmt::arg("fields", FieldsSql("r.typrelid")),
      fmt::arg("result", ColumnSql("''", "prorettype", "-1")), fmt::arg("path", PathSql("path")),
      fmt::arg("parameter", ColumnSql("name", "type", "-1")));
  NameSet oids;
  for (const auto& listed : functions.listed()) oids.insert(std::to_string(listed.oid()));
  NameSet all_words;
  NameSet new_words;
  std::set<uint32_t> known;
  while (!(oids.empty() && new_words.empty()) && functions.definitions_size() < kMostDefinitions) {
    ASSIGN_OR_RETURN(const schema::Functions found,
                     Ask(sql, kQuery, {AsArray(oids), AsArray(new_words)}));
    oids.clear();
    new_words.clear();
    for (const schema::Function& function : found.definitions()) {
      if (!known.insert(function.oid()).second) continue;
      *functions.add_definitions() = function;
      std::string text = function.body();
      for (const schema::Column& input : function.inputs()) text += "\n" + input.default_sql();
      for (const std::string& word : SqlWords(text)) {
        if (all_words.insert(word).second) new_words.insert(word);
      }
    }
  }
  return all_words;
}

Status ReadSurroundings(Sql& sql, const NameSet& words, const std::string& path,
                        schema::Schema& described) {
  static const std::string kQuery = fmt::format(kSurroundings, fmt::arg("path", PathSql("$4")),
                                                fmt::arg("fields", FieldsSql("c.oid")),
                                                fmt::arg("type", ColumnSql("''", "t.oid", "-1")));
  schema::Functions& functions = *described.mutable_functions();
  NameSet definers;
  NameSet oids;
  NameSet tables;
  for (const schema::Function& function : functions.definitions()) {
    definers.insert(function.definer());
    oids.insert(std::to_string(function.oid()));
  }
  for (const schema::Table& table : described.tables()) tables.insert(std::to_string(table.oid()));
  ASSIGN_OR_RETURN(const schema::Functions found,
                   Ask(sql, kQuery, {AsArray(words), AsArray(definers), AsArray(tables), path}));
  functions.MergeFrom(found);
  ASSIGN_OR_RETURN(const auto executors,
                   sql.Rows(std::string(kExecutors), {AsArray(oids), AsArray(definers)}));
  for (schema::Function& function : *functions.mutable_definitions()) {
    for (const Row& row : executors) {
      if (IntegerOf(row[0]) == function.oid()) function.add_executors(row[1].value_or(""));
    }
  }
  return OkStatus();
}

}  // namespace

Status DescribeFunctions(Sql& sql, schema::Schema& described) {
  if (described.functions().listed().empty()) return OkStatus();
  schema::Functions& functions = *described.mutable_functions();
  for (schema::Functions::Listed& listed : *functions.mutable_listed())
    RETURN_IF_ERROR(Find(sql, listed));
  ASSIGN_OR_RETURN(const Value path, sql.One("SHOW search_path"));
  RETURN_IF_ERROR(sql.Do("SET LOCAL search_path = pg_catalog"));
  ASSIGN_OR_RETURN(const NameSet words, ReadDefinitions(sql, functions));
  RETURN_IF_ERROR(ReadSurroundings(sql, words, path.value_or(""), described));
  return sql.Do("SELECT set_config('search_path', $1, true)", {path.value_or("")});
}

}  // namespace cellsync
