#include "connectors/postgres/survey.h"

#include "connectors/postgres/statements.h"

namespace cellsync {

StatusOr<std::vector<FoundTable>> ListTables(Sql& sql) {
  ASSIGN_OR_RETURN(const auto rows, sql.Rows(R"(
    SELECT nspname, relname, format('%I.%I', nspname, relname), pg_table_is_visible(c.oid), CASE
      WHEN relpersistence <> 'p' THEN 'it is unlogged'
      WHEN relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE c.oid IN (inhparent, inhrelid)) THEN 'it is in an inheritance tree'
      WHEN NOT (has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')) THEN 'this role cannot read it'
      WHEN row_security_active(c.oid) THEN 'row security hides rows from this role' END
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^(pg_|information_schema$)'
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
      AND NOT (relname IN ('state', 'offsets', 'moves', 'outcomes', 'repeats', 'rejected', 'dead_letters', 'parked',
      'resident', 'lease', 'turn', 'inbox', 'visits', 'lost_entries', 'handed_over')
               AND EXISTS (SELECT FROM pg_proc WHERE pronamespace = n.oid AND proname = 'guard'))
    ORDER BY 4 DESC, 1, 2)"));
  std::vector<FoundTable> tables;
  for (const Row& row : rows) {
    tables.push_back({.space = row[0].value_or(""),
                      .name = row[1].value_or(""),
                      .sql_name = row[2].value_or(""),
                      .on_search_path = row[3] == "t",
                      .obstacle = row[4].value_or("")});
  }
  return tables;
}

StatusOr<int64_t> CountRoughly(Sql& sql, const std::string& sql_name) {
  constexpr int64_t kMostSurveyed = 100'000;
  ASSIGN_OR_RETURN(const Value counted,
                   sql.One(fmt::format("SELECT count(*) FROM (SELECT FROM {} LIMIT {}) first",
                                       sql_name, kMostSurveyed)));
  if (IntegerOf(counted) < kMostSurveyed) return IntegerOf(counted);
  ASSIGN_OR_RETURN(const int64_t estimate, EstimateRows(sql, sql_name));
  return std::max(estimate, kMostSurveyed);
}

}  // namespace cellsync
