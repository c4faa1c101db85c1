#include "connectors/postgres/blockers.h"

#include <fmt/ranges.h>

#include "core/base/text.h"

namespace cellsync {
namespace {

// A role sees little more of another role's session than its name and its locks.
constexpr std::string_view kWaiting = R"sql(
SELECT pid, coalesce(relation::regclass::text, CASE WHEN locktype IS NOT NULL THEN 'a row' END)
FROM pg_stat_activity a LEFT JOIN (SELECT pid, locktype, relation FROM pg_locks WHERE NOT granted) l USING (pid)
WHERE datname = current_database() AND application_name IN ('cellsync flush', current_setting('application_name'))
  AND (locktype IS NOT NULL OR wait_event = 'SyncRep') AND coalesce(query_start < now() - interval '1s', true)
ORDER BY query_start LIMIT 1)sql";

// Those that wait for nobody come first. Only a statement's first word is shown, since the rest may
// hold a password.
constexpr std::string_view kBlockers = R"sql(
WITH RECURSIVE chain(pid) AS (
  SELECT unnest(pg_blocking_pids($1::int)) UNION SELECT unnest(pg_blocking_pids(pid)) FROM chain)
SELECT pid, usename, nullif(application_name, ''),
       CASE state WHEN 'active' THEN 'running ' || upper(substring(query FROM '^\s*([A-Za-z]+)')) ELSE state END
FROM chain LEFT JOIN pg_stat_activity USING (pid) ORDER BY cardinality(pg_blocking_pids(pid)) > 0, pid LIMIT 5)sql";

enum BlockerField : uint8_t { kPid, kRole, kApplication, kState };

std::string Described(const Row& session) {
  if (session[kPid] == "0") return "a prepared transaction";
  std::vector<std::string> details;
  if (session[kRole]) details.push_back("role " + Quoted(*session[kRole]));
  if (session[kApplication]) details.push_back("application " + Quoted(*session[kApplication]));
  if (session[kState]) details.push_back(*session[kState]);
  return fmt::format("session {} ({})", session[kPid].value_or("?"), fmt::join(details, ", "));
}

}  // namespace

StatusOr<Value> DescribeBlock(Sql& sql) {
  ASSIGN_OR_RETURN(const auto waiting, sql.Rows(std::string(kWaiting)));
  if (waiting.empty()) return Value();
  const Value& locked = waiting[0][1];
  if (!locked) return fmt::format("{}: a commit waits for a synchronous standby", sql.Name());
  ASSIGN_OR_RETURN(const auto blockers,
                   sql.Rows(std::string(kBlockers), {waiting[0][0].value_or("")}));
  if (blockers.empty()) return Value();
  std::vector<std::string> sessions(blockers.size());
  std::ranges::transform(blockers, sessions.begin(), Described);
  return fmt::format("{}: waiting for a lock on {}, behind {}", sql.Name(), *locked,
                     fmt::join(sessions, " and "));
}

}  // namespace cellsync
