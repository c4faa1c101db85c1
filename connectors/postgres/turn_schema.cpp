#include "connectors/postgres/turn_schema.h"

#include <absl/strings/str_replace.h>

#include "core/base/text.h"
#include "core/sql/syntax.h"

namespace cellsync {
namespace {

// In all of these, @ stands for cellsync's schema.

// A publication refuses deletes from a table that has neither a key nor a replica identity.
constexpr std::string_view kTables = R"sql(
CREATE TABLE @.turn (
  single boolean PRIMARY KEY DEFAULT true CHECK (single), id bigint NOT NULL DEFAULT 0, phase text, server text,
  digest bigint NOT NULL DEFAULT 0, elsewhere text[] NOT NULL DEFAULT '{}', absorbed_through bigint, events bytea, seals jsonb,
  strayed oid[] NOT NULL DEFAULT '{}', usual_limit interval NOT NULL DEFAULT '5s', strangers int[] NOT NULL DEFAULT '{}',
  secret text NOT NULL DEFAULT md5(concat(random(), clock_timestamp(), random())),
  began timestamptz, taken bigint NOT NULL DEFAULT 0, took interval NOT NULL DEFAULT '0', counted_from bigint NOT NULL DEFAULT 0);
ALTER TABLE @.turn ALTER events SET STORAGE EXTERNAL;
INSERT INTO @.turn (counted_from) SELECT coalesce(max(seq), 0) FROM @.state;
CREATE TABLE @.inbox (turn bigint NOT NULL, place bigint NOT NULL, table_name text NOT NULL, before text, after text);
CREATE INDEX ON @.inbox (turn, place);
ALTER TABLE @.inbox REPLICA IDENTITY FULL;
CREATE TABLE @.visits (turn bigint, xid bigint, ends timestamptz NOT NULL, elsewhere text[], PRIMARY KEY (turn, xid));
CREATE TABLE @.lost_entries (number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, entry bytea NOT NULL);
CREATE TABLE @.handed_over (cause text PRIMARY KEY, events bigint NOT NULL, last_at timestamptz NOT NULL))sql";

// A session shows what it wants by advisory locks, which the daemon can see before any commit.
// Their keys are made from a secret, so that a role that may not write cannot pretend to ask. The
// second half of a key is a deadline, in hundredths of a second, modulo 2^31.
constexpr std::string_view kHelpers = R"sql(
CREATE FUNCTION @.this_server() RETURNS text LANGUAGE sql STABLE AS $$
  SELECT pg_catalog.concat_ws(' ', extract(epoch FROM pg_catalog.pg_postmaster_start_time()), d.oid, t.tableoid)
  FROM pg_catalog.pg_database d, @.turn t WHERE datname = pg_catalog.current_database() $$;

CREATE FUNCTION @.sign(secret text, pid int, what text) RETURNS int LANGUAGE sql IMMUTABLE AS $$
  SELECT pg_catalog.hashtext(secret || pid::text || what) & 2147483647 $$;

CREATE FUNCTION @.tick(moment timestamptz) RETURNS int LANGUAGE sql STABLE AS $$
  SELECT ((pg_catalog.date_part('epoch', moment) * 100)::bigint % 2147483648)::int $$;

CREATE FUNCTION @.visitors() RETURNS TABLE (pid int, is_host boolean, ms_left bigint) LANGUAGE plpgsql AS $$
BEGIN
  RETURN QUERY
  SELECT l.pid, bool_or(what = 'hosts'),
    max((objid::bigint - @.tick(clock_timestamp()) + 3221225472) % 2147483648 - 1073741824) FILTER (WHERE what = 'inside') * 10
  FROM pg_catalog.pg_locks l, @.turn, unnest('{asks,hosts,inside}'::text[]) what
  WHERE locktype = 'advisory' AND objsubid = 2 AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())
    AND classid::bigint = @.sign(secret, l.pid, what)
  GROUP BY l.pid ORDER BY l.pid;
END $$;

-- The tables that this transaction may have written, whose changes are not all in the inbox.
CREATE FUNCTION @.written_elsewhere() RETURNS text[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  own oid := (SELECT relnamespace FROM pg_class WHERE oid = (SELECT tableoid FROM @.turn));
BEGIN
  RETURN ARRAY(
    SELECT DISTINCT relation::regclass::text FROM pg_locks
    WHERE pid = pg_backend_pid() AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
      AND (SELECT relkind IN ('r', 'f') AND relpersistence = 'p' AND relnamespace NOT IN (own, 'pg_catalog'::regnamespace)
           FROM pg_class WHERE oid = relation)
      AND NOT coalesce((SELECT tgfoid::regproc::text NOT LIKE '%partly' FROM pg_trigger
                        WHERE tgrelid = relation AND tgname = 'cellsync_capture'), false));
END $$)sql";

// Two kinds of ALTER TABLE change rows past the capture triggers, and can leave the definitions as
// they were: disabling those triggers for a while, and retyping a column to its own type with
// USING. Both leave new versions of the catalog's rows. A restore and an upgrade do too, but then
// the seal has another name.
constexpr std::string_view kSeals = R"sql(
CREATE FUNCTION @.seals() RETURNS TABLE (name text, relation oid, is_weak boolean, seal jsonb) LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT concat_ws(' ', current_setting('server_version_num')::int / 10000, (SELECT oid FROM pg_database WHERE datname = current_database()), t.oid),
    tgrelid, tgenabled <> 'A',
    jsonb_build_object('trigger', t.xmin, 'file', pg_relation_filenode(tgrelid), 'columns', (
      SELECT jsonb_object_agg(concat_ws(' ', attnum, atttypid, atttypmod), a.xmin) FROM pg_attribute a WHERE attrelid = tgrelid AND attnum > 0))
  FROM pg_trigger t WHERE tgname = 'cellsync_capture' $$;

CREATE FUNCTION @.unsealed() RETURNS SETOF oid LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
  SELECT coalesce(pg_partition_root(relation), relation) FROM @.turn, @.seals(), LATERAL (SELECT seals -> name) at_open(was)
  WHERE seals IS NOT NULL AND (is_weak AND was -> 'trigger' <> seal -> 'trigger'
    OR was -> 'file' <> seal -> 'file' AND EXISTS (SELECT FROM jsonb_each(was -> 'columns') WHERE value <> seal -> 'columns' -> key))
  UNION ALL SELECT coalesce(pg_partition_root(relation), relation) FROM @.turn, unnest(strayed) relation $$)sql";

constexpr std::string_view kEntering = R"sql(
CREATE FUNCTION @.check_limit(turn_limit interval) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF turn_limit NOT BETWEEN '10ms' AND '24h' THEN
    RAISE invalid_parameter_value USING MESSAGE = 'a turn''s limit must be from 10 ms to 24 hours';
  END IF;
END $$;

-- The timeouts free the locks of a session that has walked away. It keeps shorter ones of its own.
CREATE FUNCTION @.set_deadline(ends timestamptz, replaces boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  ms_left text := greatest(ceil(date_part('epoch', ends - clock_timestamp()) * 1000), 1)::bigint;
BEGIN
  PERFORM set_config('cellsync.turn_ends', date_part('epoch', ends)::numeric::text, true);
  PERFORM set_config(name, ms_left, true) FROM unnest('{statement_timeout,idle_in_transaction_session_timeout}'::text[]) name
  WHERE replaces OR current_setting(name)::interval NOT BETWEEN '1ms' AND ends - clock_timestamp();
END $$;

CREATE FUNCTION @.extend_turn(new_end timestamptz) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  UPDATE @.visits SET ends = new_end
  WHERE turn = current_setting('cellsync.turn')::bigint AND xid = txid_current() AND ends BETWEEN clock_timestamp() AND new_end;
  IF NOT FOUND THEN RETURN; END IF;
  PERFORM pg_advisory_xact_lock_shared(@.sign(secret, pg_backend_pid(), 'inside'), @.tick(new_end)) FROM @.turn;
  PERFORM @.set_deadline(new_end, true);
END $$;
CREATE FUNCTION @.enter_turn(asked_limit interval) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  turn @.turn;
  ends timestamptz;
  gives_up timestamptz := clock_timestamp() + interval '30s';
BEGIN
  IF current_setting('transaction_isolation') NOT LIKE 'read %' THEN
    RAISE invalid_transaction_state USING MESSAGE = 'a turn needs the isolation level READ COMMITTED',
      DETAIL = 'A transaction that keeps its snapshot would not see the events that cellsync flushes for it.';
  END IF;
  SELECT * INTO turn FROM @.turn;
  PERFORM pg_advisory_xact_lock_shared(@.sign(turn.secret, pg_backend_pid(), 'asks'), 0);
  FOR attempt IN 0..2147483647 LOOP
    SELECT * INTO turn FROM @.turn WHERE phase = 'open';
    IF FOUND AND turn.server = @.this_server() THEN
      ends := clock_timestamp() + coalesce(asked_limit,
        (SELECT max(v.ms_left) * interval '1ms' FROM @.visitors() v WHERE is_host AND v.ms_left > 0), turn.usual_limit);
      -- The daemon stops admitting and then looks for this lock, so one of the two sees the other.
      BEGIN
        PERFORM pg_advisory_xact_lock_shared(@.sign(turn.secret, pg_backend_pid(), 'inside'), @.tick(ends));
        SELECT * INTO STRICT turn FROM @.turn t WHERE t.id = turn.id AND phase = 'open';
        EXIT;
      EXCEPTION WHEN no_data_found THEN NULL;
      END;
    END IF;
    IF attempt % 10 = 5 THEN
      PERFORM pg_stat_clear_snapshot();
      IF EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'cellsync flush' AND datname = current_database()
                 AND pg_backend_pid() = ANY (pg_blocking_pids(pid))) THEN
        RAISE deadlock_detected USING MESSAGE = 'this transaction holds a lock that cellsync needs before it can give a turn',
          HINT = format('Try again, and call %s.take_turn() before anything else.', @schema@);
      END IF;
    END IF;
    IF clock_timestamp() > gives_up THEN
      RAISE lock_not_available USING MESSAGE = 'cellsync has given no turn in 30 seconds', HINT = 'See "cellsync status".';
    END IF;
    PERFORM pg_sleep(CASE WHEN attempt < 200 THEN 0.001 ELSE 0.01 END);
  END LOOP;

  SET CONSTRAINTS @.turn_still_open DEFERRED;
  INSERT INTO @.visits VALUES (turn.id, txid_current(), ends);
  PERFORM set_config('cellsync.turn', turn.id::text, true),
    set_config('cellsync.has_parked', (EXISTS (SELECT FROM @.parked))::text, true);
  PERFORM @.set_deadline(ends, false);
END $$;

CREATE FUNCTION @.take_turn(turn_limit interval DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  caller name := coalesce(nullif(current_setting('role'), 'none'), session_user);
  guard oid := to_regproc(@schema@ || '.guard');
BEGIN
  PERFORM @.check_limit(turn_limit);
  IF current_setting('cellsync.turn', true) <> '' THEN
    PERFORM @.extend_turn(clock_timestamp() + turn_limit);
    RETURN;
  END IF;
  IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgfoid = guard) THEN
    RETURN;
  END IF;
  IF NOT EXISTS (SELECT FROM pg_trigger WHERE CASE WHEN tgfoid = guard THEN
      has_table_privilege(caller, tgrelid, 'DELETE, TRUNCATE') OR has_any_column_privilege(caller, tgrelid, 'INSERT, UPDATE') END) THEN
    RAISE insufficient_privilege USING MESSAGE = format('role %I may write no cached table, and so cannot take a turn', caller);
  END IF;
  PERFORM @.enter_turn(turn_limit);
END $$)sql";

// The close takes the turn's row FOR UPDATE, so a commit comes either before it or not at all.
constexpr std::string_view kLeaving = R"sql(
CREATE FUNCTION @.leave_turn() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  -- It queues itself again, to run after the user's deferred triggers.
  IF TG_OP = 'INSERT' THEN
    UPDATE @.visits SET xid = xid WHERE turn = NEW.turn AND xid = NEW.xid;
    RETURN NULL;
  END IF;
  PERFORM FROM @.turn FOR KEY SHARE;
  IF clock_timestamp() > NEW.ends OR NOT EXISTS (SELECT FROM @.turn WHERE id = NEW.turn AND phase IN ('open', 'draining')) THEN
    RAISE query_canceled USING MESSAGE = 'this transaction''s turn is over',
      HINT = format('Ask for a longer one: %s.take_turn(''10 min'').', @schema@);
  END IF;
  -- After SET CONSTRAINTS, this runs before the transaction is done.
  UPDATE @.visits SET elsewhere = CASE WHEN current_query() ~* 'set\s+constraints' THEN '{(any table)}' ELSE @.written_elsewhere() END
  WHERE turn = NEW.turn AND xid = NEW.xid;
  RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER turn_still_open AFTER INSERT OR UPDATE OF xid ON @.visits INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION @.leave_turn();
ALTER TABLE @.visits ENABLE ALWAYS TRIGGER turn_still_open)sql";

// PostgreSQL has checked the statement's privileges before it gets here.
constexpr std::string_view kGuard = R"sql(
CREATE OR REPLACE FUNCTION @.guard() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  context text;
  is_action boolean := false;  -- Of a foreign key.
BEGIN
  IF current_setting('cellsync.turn', true) <> '' THEN
    IF date_part('epoch', clock_timestamp()) > nullif(current_setting('cellsync.turn_ends', true), '')::float8 THEN
      RAISE query_canceled USING MESSAGE = 'this transaction''s turn is over';
    END IF;
    RETURN NULL;
  END IF;
  IF pg_trigger_depth() > 1 THEN
    GET DIAGNOSTICS context = PG_CONTEXT;
    is_action := split_part(context, E'\n', 2) ~ '(DELETE FROM|UPDATE) (ONLY )?".* WHERE \$\d+(::.*)? OPERATOR\(';
  END IF;
  IF lower(current_setting('cellsync.unguarded', true)) IN ('on', 'true', 'yes', '1') THEN
    -- A flush has set off a trigger that is newer than its events.
    IF pg_trigger_depth() > 1 AND NOT is_action AND current_setting('application_name') = 'cellsync flush' THEN
      UPDATE @.turn SET strayed = strayed || TG_RELID WHERE TG_RELID <> ALL (strayed);
    END IF;
    RETURN NULL;
  END IF;
  IF is_action OR lower(current_setting('cellsync.turns', true)) = 'auto'
    -- A session of the command that `cellsync turn` runs.
    OR EXISTS (SELECT FROM @.visitors(), @.turn WHERE is_host AND ms_left > 0 AND pg_backend_pid() <> ALL (strangers))
  THEN
    PERFORM @.enter_turn(NULL);
    RETURN NULL;
  END IF;
  RAISE insufficient_privilege USING
    MESSAGE = format('table %I is written only by cellsync; publish an event instead', TG_TABLE_NAME),
    HINT = format('Or take a turn: BEGIN; SELECT %s.take_turn(); ...; COMMIT. With SET cellsync.turns = auto, the first write takes it.', @schema@);
END $$)sql";

// Nobody else may put the trigger functions on a table of their own.
constexpr std::string_view kPrivileges = R"sql(
GRANT USAGE ON SCHEMA @ TO PUBLIC;
REVOKE ALL ON FUNCTION @.enter_turn, @.extend_turn, @.leave_turn, @.guard FROM PUBLIC;
GRANT EXECUTE ON FUNCTION @.take_turn, @.this_server, @.sign, @.tick, @.visitors, @.written_elsewhere, @.seals, @.unsealed TO PUBLIC)sql";

}  // namespace

Status CreateTurnSchema(Sql& sql) {
  ASSIGN_OR_RETURN(const Value name, sql.One("SELECT quote_ident($1)", {sql.OwnSchema()}));
  if (sql.OwnSchema().find("$$") != std::string::npos)
    return Invalid("postgres.schema cannot hold $$");
  const std::string schema = name.value_or("");
  for (const std::string_view statements :
       {kTables, kHelpers, kSeals, kEntering, kLeaving, kGuard, kPrivileges})
    RETURN_IF_ERROR(sql.Do(absl::StrReplaceAll(
        AbslView(statements), {{"@schema@", QuoteLiteral(schema)}, {"@", schema}})));
  return OkStatus();
}

}  // namespace cellsync
