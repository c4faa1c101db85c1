#include "connectors/postgres/particulars.h"

#include "core/model/trigger_writes.h"

namespace cellsync {
namespace {

// $2 has the cached tables, and $3 is cellsync's schema. A foreign key's action can reach
// cached rows through a table that is not cached, if that has triggers or children of its own.
constexpr std::string_view kHooks = R"sql(
SELECT jsonb_agg(DISTINCT hook) FROM (
  SELECT jsonb_build_object('name', tgname, 'on_insert', tgtype & 4 > 0, 'on_delete', tgtype & 8 > 0, 'on_update', tgtype & 16 > 0,
    'per_statement', tgtype & 1 = 0, 'may_change_row', tgtype & 3 = 3 AND tgtype & 20 > 0,
    'assigned', (SELECT jsonb_agg(attname ORDER BY attnum) FROM pg_attribute WHERE attrelid = tgrelid AND attnum = ANY (tgattr)),
    'condition', CASE WHEN tgqual IS NOT NULL THEN
      substring(pg_get_triggerdef(oid) FROM ' FOR EACH (?:ROW|STATEMENT) WHEN \((.*)\) EXECUTE FUNCTION ') END)
  FROM pg_trigger WHERE tgrelid = ANY (t.tree) AND NOT tgisinternal AND tgenabled IN ('O', 'A')
    AND tgname NOT IN ('cellsync_guard', 'cellsync_capture', 'cellsync_truncate')
  UNION ALL
  SELECT jsonb_build_object('name', rulename, 'on_update', ev_type = '2', 'on_insert', ev_type = '3', 'on_delete', ev_type = '4',
    'per_statement', true, 'instead', is_instead, 'may_write_cache', true)
  FROM pg_rewrite WHERE ev_class = t.oid
  UNION ALL
  SELECT jsonb_build_object('name', conname, 'on_insert', true, 'on_update', true,
    'inputs', CASE WHEN contype IN ('x', 'f') THEN pg_get_constraintdef(oid) END)
  FROM pg_constraint WHERE conrelid = ANY (t.tree) AND (contype IN ('x', 'n') OR contype IN ('c', 'f') AND conrelid <> t.oid)
  UNION ALL
  SELECT jsonb_build_object('name', relname, 'on_insert', true, 'on_update', true, 'inputs', pg_get_indexdef(indexrelid))
  FROM pg_index JOIN pg_class r ON r.oid = indexrelid JOIN pg_am m ON m.oid = relam
  WHERE indrelid = ANY (t.tree) AND indisunique AND NOT relispartition AND (amname <> 'btree' OR indrelid <> t.oid)
  UNION ALL
  SELECT jsonb_build_object('name', conname, 'on_delete', true, 'on_update', true,
    'inputs', (SELECT string_agg(quote_ident(attname), ' ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey)),
    'may_write_cache', NOT (confdeltype IN ('a', 'r') AND confupdtype IN ('a', 'r')) AND (
      coalesce(pg_partition_root(conrelid), conrelid)::oid = ANY ($2::oid[])
      OR EXISTS (SELECT FROM pg_constraint further WHERE further.confrelid = k.conrelid)
      OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = conrelid AND NOT tgisinternal)
      OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = conrelid)))
  FROM pg_constraint k WHERE confrelid = ANY (t.tree) AND conparentid = 0 AND conrelid <> ALL ($2::oid[])
) hooks(hook))sql";

// The stored form of an expression has the functions that it calls. A cast through text and the
// likes of CURRENT_DATE name none.
constexpr std::string_view kMutableChecks = R"sql(
SELECT jsonb_agg(conname ORDER BY conname) FROM pg_constraint WHERE conrelid = t.oid AND contype = 'c' AND (
  conbin::text ~ 'SQLVALUEFUNCTION|COERCEVIAIO .*:resulttype (1082|1083|1114|1184|1266) '
  OR EXISTS (SELECT FROM regexp_matches(conbin::text, 'funcid (\d+)', 'g') called JOIN pg_proc p ON p.oid = called[1]::oid
             WHERE provolatile <> 'i')))sql";

constexpr std::string_view kSharedSequences = R"sql(
WITH users(sequence, owner) AS (
  SELECT refobjid, adrelid FROM pg_attrdef d JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid
  JOIN pg_sequence ON seqrelid = refobjid WHERE adrelid = t.oid
  UNION SELECT objid, refobjid FROM pg_depend JOIN pg_sequence ON seqrelid = objid
  WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = t.oid AND deptype = 'i')
SELECT jsonb_agg(sequence::regclass::text ORDER BY sequence) FROM users WHERE EXISTS (
  SELECT FROM pg_depend JOIN pg_attrdef d ON classid = 'pg_attrdef'::regclass AND objid = d.oid
  WHERE refclassid = 'pg_class'::regclass AND refobjid = sequence AND coalesce(pg_partition_root(adrelid), adrelid)::oid <> ALL ($2::oid[]))
  OR EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = sequence AND deptype = 'i' AND refobjid <> ALL ($2::oid[])))sql";

constexpr std::string_view kLacksCapture = R"sql(
EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $3 AND relname = 'turn')
AND EXISTS (SELECT FROM pg_class c WHERE c.oid = ANY (t.tree) AND relkind = 'r' AND 2 > (
  SELECT count(*) FROM pg_trigger WHERE tgrelid = c.oid AND tgname IN ('cellsync_capture', 'cellsync_truncate') AND tgenabled IN ('O', 'A'))))sql";

constexpr std::string_view kTriggers = R"sql(
SELECT tgtype & 3 = 3, tgtype & 16 > 0, lanname IN ('c', 'internal'), CASE lanname WHEN 'plpgsql' THEN prosrc END,
  split_part(encode(tgargs, 'escape'), '\000', 1)
FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid JOIN pg_language l ON l.oid = prolang
WHERE coalesce(pg_partition_root(tgrelid), tgrelid) = $1::regclass AND tgname = $2)sql";

// Users' volatile functions; and views, and tables that are not cached, that pass a write on.
constexpr std::string_view kFarReaching = R"sql(
SELECT proname FROM pg_proc p WHERE oid >= 16384 AND provolatile = 'v' AND prorettype <> 'trigger'::regtype
  AND prolang NOT IN (SELECT oid FROM pg_language WHERE lanname IN ('c', 'internal'))
UNION SELECT relname FROM pg_class c WHERE oid >= 16384 AND oid <> ALL ($1::oid[]) AND (relhasrules OR EXISTS (
    SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)
  OR EXISTS (SELECT FROM pg_constraint WHERE confrelid = c.oid AND NOT (confdeltype IN ('a', 'r') AND confupdtype IN ('a', 'r')))))sql";

StatusOr<TextSet> ReadFarReaching(Sql& sql, const schema::Schema& described) {
  std::string oids;
  for (const schema::Table& table : described.tables())
    oids += fmt::format("{}{}", oids.empty() ? "" : ",", table.oid());
  ASSIGN_OR_RETURN(const auto rows, sql.Rows(std::string(kFarReaching), {"{" + oids + "}"}));
  TextSet names;
  for (const Row& row : rows) names.insert(row[0].value_or(""));
  return names;
}

StatusOr<bool> AnyMayWrite(Sql& sql, const schema::Schema& described, const schema::Table& table,
                           const std::string& name, const TextSet& far_reaching) {
  ASSIGN_OR_RETURN(const auto rows, sql.Rows(std::string(kTriggers), {table.sql_name(), name}));
  return std::ranges::any_of(rows, [&](const Row& row) {
    const TriggerSource trigger{.before_each_row = row[0] == "t",
                                .on_update = row[1] == "t",
                                .is_compiled = row[2] == "t",
                                .body = row[3].value_or(""),
                                .first_argument = row[4].value_or("")};
    return MayWriteCache(described, table, trigger, far_reaching);
  });
}

}  // namespace

std::string ParticularsSql(const std::string& indexes) {
  return fmt::format(
      R"sql(jsonb_build_object('hooks', ({}), 'mutable_checks', ({}), 'shared_sequences', ({}), 'lacks_capture', {},
  'other_indexes', ({} AND indrelid = ANY (t.tree) AND NOT r.relispartition AND (amname <> 'btree' OR indrelid <> t.oid AND NOT indisunique)),
  'uniques_by_age', (SELECT jsonb_agg(relname ORDER BY r.oid) FROM pg_index JOIN pg_class r ON r.oid = indexrelid WHERE indrelid = t.oid AND indisunique)))sql",
      kHooks, kMutableChecks, kSharedSequences, kLacksCapture, indexes);
}

Status MarkUnsealed(Sql& sql, schema::Schema& described) {
  ASSIGN_OR_RETURN(
      const auto installed,
      sql.Rows(
          "SELECT 1 FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace "
          "WHERE nspname = $1 AND proname = 'unsealed' AND has_schema_privilege(n.oid, 'USAGE')",
          {sql.OwnSchema()}));
  if (installed.empty()) return OkStatus();
  ASSIGN_OR_RETURN(const auto oids, sql.Rows(fmt::format("SELECT {}()", sql.Own("unsealed"))));
  for (schema::Table& table : *described.mutable_tables()) {
    if (std::ranges::count(oids, Row{std::to_string(table.oid())}) > 0)
      table.mutable_particulars()->set_has_strayed(true);
  }
  return OkStatus();
}

Status JudgeUnenforcedTriggers(Sql& sql, schema::Schema& described) {
  std::optional<TextSet> far_reaching;
  for (schema::Table& table : *described.mutable_tables()) {
    for (schema::Hook& hook : *table.mutable_particulars()->mutable_hooks()) {
      if (std::ranges::count(table.settings().unenforced(), hook.name()) == 0) continue;
      if (!far_reaching) {
        ASSIGN_OR_RETURN(far_reaching, ReadFarReaching(sql, described));
      }
      ASSIGN_OR_RETURN(const bool may_write,
                       AnyMayWrite(sql, described, table, hook.name(), *far_reaching));
      if (may_write) hook.set_may_write_cache(true);
    }
  }
  return OkStatus();
}

}  // namespace cellsync
