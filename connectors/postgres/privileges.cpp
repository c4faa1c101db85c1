#include "connectors/postgres/privileges.h"

#include "core/values/array.h"

namespace cellsync {
namespace {

// $1 is cellsync's schema, $2 the tables and $3 their sequences. Its own tables are found in the
// catalog, since looking up their names needs a privilege itself.
constexpr std::string_view kMissingGrants = R"sql(
WITH own AS (SELECT c.oid, c.relkind FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relkind = 'r'),
needs(oid, rights) AS (
  SELECT oid, '{SELECT,INSERT,UPDATE,DELETE}'::text[] FROM own
  UNION ALL SELECT unnest($2::oid[]), '{SELECT,INSERT,UPDATE,DELETE}'::text[] || CASE WHEN NOT EXISTS (SELECT FROM own) THEN '{TRIGGER}'::text[] END
  UNION ALL SELECT unnest($3::regclass[]), '{SELECT,UPDATE}'),
me AS (SELECT quote_ident(current_user) AS me)
SELECT format('GRANT CREATE ON DATABASE %I TO %s;', current_database(), me) FROM me
WHERE NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1) AND NOT has_database_privilege(current_database(), 'CREATE')
UNION ALL
SELECT format('GRANT %s ON SCHEMA %I TO %s;', right_, nspname, me) FROM me, pg_namespace, unnest('{USAGE,CREATE}'::text[]) right_
WHERE nspname = $1 AND NOT has_schema_privilege(oid, right_) AND (right_ = 'USAGE' OR NOT EXISTS (SELECT FROM own))
UNION ALL
SELECT format('GRANT %s ON %s TO %s;', string_agg(right_, ', '), oid::regclass, me) FROM me, needs, unnest(rights) right_
WHERE NOT has_table_privilege(oid, right_) GROUP BY oid, me
UNION ALL
SELECT DISTINCT format('ALTER ROLE %s BYPASSRLS; -- %s has row security', me, oid::regclass) FROM me, needs WHERE row_security_active(oid))sql";

}  // namespace

StatusOr<std::vector<std::string>> MissingGrants(Sql& sql, const Model& model) {
  std::vector<Value> tables;
  for (const Table& table : model.tables) tables.emplace_back(std::to_string(table.oid));
  std::vector<Value> sequences;
  for (const Sequence& sequence : model.sequences) sequences.emplace_back(sequence.sql_name);
  ASSIGN_OR_RETURN(const auto rows,
                   sql.Rows(std::string(kMissingGrants),
                            {sql.OwnSchema(), ArrayLiteral(tables), ArrayLiteral(sequences)}));
  std::vector<std::string> statements;
  for (const Row& row : rows) statements.push_back(row[0].value_or(""));
  return statements;
}

}  // namespace cellsync
