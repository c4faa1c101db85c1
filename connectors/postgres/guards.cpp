#include "connectors/postgres/guards.h"

#include "connectors/postgres/capture.h"
#include "core/values/array.h"

namespace cellsync {
namespace {

// A statement on a partition does not fire its parent's trigger.
std::string GuardedTables(const schema::Schema& schema) {
  std::vector<Value> names;
  for (const schema::Table& table : schema.tables()) {
    names.emplace_back(table.sql_name());
    names.insert(names.end(), table.partitions().begin(), table.partitions().end());
  }
  return ArrayLiteral(names);
}

}  // namespace

StatusOr<std::vector<std::string>> FindUnguarded(Sql& sql, const schema::Schema& schema) {
  ASSIGN_OR_RETURN(const auto rows, sql.Rows(R"(
    SELECT name FROM unnest($1::text[]) name WHERE NOT EXISTS (
      SELECT FROM pg_trigger WHERE tgrelid = to_regclass(name) AND tgfoid = to_regproc($2) AND tgenabled IN ('O', 'A')))",
                                             {GuardedTables(schema), sql.Own("guard")}));
  std::vector<std::string> names;
  for (const Row& row : rows) names.push_back(row[0].value_or(""));
  return names;
}

std::string WeakGuard::Remedy() const {
  return fmt::format("ALTER TABLE ONLY {} {}", table, enabling);
}

StatusOr<std::vector<WeakGuard>> FindWeakGuards(Sql& sql) {
  ASSIGN_OR_RETURN(const auto rows, sql.Rows(R"(
    SELECT tgrelid::regclass, pg_has_role(relowner, 'USAGE'), string_agg('ENABLE ALWAYS TRIGGER ' || tgname, ', ' ORDER BY tgname)
FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid JOIN pg_proc p ON p.oid = tgfoid
WHERE pronamespace = (SELECT pronamespace FROM pg_proc WHERE oid = to_regproc($1)) AND tgname LIKE 'cellsync\_%' AND tgenabled = 'O'
GROUP BY 1, 2 ORDER BY 1)",
                                             {sql.Own("guard")}));
  std::vector<WeakGuard> guards;
  for (const Row& row : rows)
    guards.push_back(
        {.table = row[0].value_or(""), .is_ours = row[1] == "t", .enabling = row[2].value_or("")});
  return guards;
}

Status StrengthenGuards(Sql& sql) {
  ASSIGN_OR_RETURN(const auto guards, FindWeakGuards(sql));
  for (const WeakGuard& guard : guards) {
    if (guard.is_ours) RETURN_IF_ERROR(sql.Do(guard.Remedy()));
  }
  return OkStatus();
}

Status SetGuards(Sql& sql, const schema::Schema& schema) {
  const Sql::Parameters wanted = {GuardedTables(schema), sql.Own("guard")};
  ASSIGN_OR_RETURN(
      const Value taken,
      sql.One("SELECT tgrelid::regclass FROM pg_trigger WHERE tgname = 'cellsync_guard' AND "
              "tgrelid = ANY ($1::regclass[]) AND tgfoid IS DISTINCT FROM to_regproc($2)",
              wanted));
  if (taken)
    return Unsafe("another cellsync pipeline writes {}; `cellsync release` it there first", *taken);
  ASSIGN_OR_RETURN(const auto stale,
                   sql.Rows("SELECT tgrelid::regclass FROM pg_trigger WHERE tgfoid = $2::regproc "
                            "AND (tgrelid <> ALL ($1::regclass[]) OR tgenabled NOT IN ('O', 'A'))",
                            wanted));
  for (const Row& row : stale)
    RETURN_IF_ERROR(sql.Do("DROP TRIGGER cellsync_guard ON " + row[0].value_or("")));
  ASSIGN_OR_RETURN(const auto unguarded, FindUnguarded(sql, schema));
  for (const std::string& table : unguarded) {
    RETURN_IF_ERROR(
        sql.Do(fmt::format("CREATE TRIGGER cellsync_guard BEFORE INSERT OR UPDATE OR DELETE OR "
                           "TRUNCATE ON {} FOR EACH STATEMENT EXECUTE FUNCTION {}()",
                           table, sql.Own("guard"))));
  }
  RETURN_IF_ERROR(SetCapture(sql, schema));
  return StrengthenGuards(sql);
}

}  // namespace cellsync
