#include "connectors/postgres/run_events.h"

#include "connectors/postgres/answers.h"
#include "connectors/postgres/inbox.h"
#include "connectors/postgres/op_sql.h"
#include "connectors/postgres/own_tables.h"
#include "connectors/postgres/sequences.h"
#include "connectors/postgres/turn_table.h"
#include "core/sql/syntax.h"

namespace cellsync {
namespace {

// Of an event without a call.
constexpr absl::Duration kEventLimit = absl::Seconds(30);

// What a flush sets for its own statements would be in the way of users' triggers. The lock that
// an event meets may belong to a session that is waiting for its turn, so it is not waited for
// long.
constexpr std::string_view kEventSettings = R"sql(
SELECT set_config('cellsync.turn', $1, true), set_config('cellsync.events', $2, true),
  set_config('cellsync.has_parked', (EXISTS (SELECT FROM {}))::text, true), set_config('application_name', 'cellsync hand-over', true),
  set_config('enable_hashjoin', 'on', true), set_config('enable_mergejoin', 'on', true), set_config('row_security', 'on', true),
  set_config('plan_cache_mode', 'force_generic_plan', true), set_config('lock_timeout', '100ms', true),
  set_config('statement_timeout', $3, true))sql";

// All events run in one block, so they take one round trip and share their plans, and nothing is
// left on a pooler's connection. Each has a savepoint. SET CONSTRAINTS and SET LOCAL outlive that,
// so both are put back for the next event, if the database has any use for them. Where that cannot
// be done, or an event has used a temporary table, the next event gets a transaction of its own.
//
// It stops after a tenth of a second, and at an error that is not the event's own doing: one that
// may pass, or one in cellsync's own statements, since the tables may just have been altered.
//
// PostgreSQL tests even the unchanged references of a row that this transaction has written before.
// So an event that may have failed only for that is left to be the first of the next turn.
constexpr std::string_view kBlock = R"sql(
#variable_conflict use_column
<<run>> DECLARE
  events jsonb := current_setting('cellsync.events')::jsonb;
  began timestamptz := clock_timestamp();
  answers jsonb[] := '{{}}';
  event jsonb; op jsonb; keys jsonb[]; key jsonb; meets boolean; unmet text; place int; marks text[]; mark text;
  state text; message text; constraint_name text; context text;
  defers_again text; setting_names text[]; setting_values text[];
  is_reading boolean; is_calling boolean; is_raised boolean; is_last boolean;
  time_limit interval := current_setting('statement_timeout'); zone text := current_setting('timezone');
  answer record; items text[]; result_bytes bigint; all_bytes bigint := 0;
BEGIN
  PERFORM set_config('cellsync.events', '', true);
  IF jsonb_array_length(events) > 1 THEN
    SELECT 'SET CONSTRAINTS ALL DEFERRED' || coalesce('; SET CONSTRAINTS '
        || string_agg(format('%s.%I', connamespace::regnamespace, conname), ', ') FILTER (WHERE NOT condeferred AND can_name) || ' IMMEDIATE', ''),
      bool_or(NOT condeferred AND NOT can_name)
    INTO run.defers_again, run.is_last FROM pg_constraint, has_schema_privilege(connamespace, 'USAGE') can_name
    WHERE condeferrable AND conname <> 'turn_still_open' AND NOT pg_is_other_temp_schema(connamespace) HAVING count(*) > 0;
    IF EXISTS (SELECT FROM pg_proc WHERE oid >= 16384 AND proname NOT IN ('enter_turn', 'set_deadline', 'guard') AND strpos(lower(prosrc), 'set') > 0
               AND prosrc ~* 'set_config|\mset\s+(local|session)\M|(;|\mbegin|\mthen|\melse|\mloop)\s+set\s+(?!constraints)') THEN
      SELECT array_agg(name), array_agg(current_setting(name)) INTO run.setting_names, run.setting_values
      FROM (SELECT name FROM pg_settings WHERE source = 'session' AND name !~ '^transaction_(isolation|read_only|deferrable)'
            UNION ALL VALUES ('cellsync.turn'), ('cellsync.has_parked')) settings(name);
    END IF;
  END IF;
  FOR number IN 0 .. jsonb_array_length(events) - 1 LOOP
    event := events -> number;
    keys := '{{}}';
    marks := '{{}}';
    unmet := NULL;
    is_reading := false;
    is_calling := false;
    result_bytes := 0;
    BEGIN
      FOR op_number IN 0 .. jsonb_array_length(event) - 1 LOOP
        place := op_number;
        op := event -> op_number;
        CASE (op ->> 0)::int
{shapes}
        END CASE;
        keys := array_append(keys, key);
      END LOOP;
      place := NULL;
      IF defers_again IS NOT NULL OR jsonb_array_length(events) = 1 THEN SET CONSTRAINTS ALL IMMEDIATE; END IF;
      IF defers_again IS NOT NULL THEN EXECUTE defers_again; END IF;
      IF setting_names IS NOT NULL THEN
        RESET ALL;
        PERFORM set_config(name, value, true) FROM unnest(run.setting_names, run.setting_values) s(name, value);
      END IF;
      answers := array_append(answers, to_jsonb(keys));
    EXCEPTION WHEN OTHERS OR query_canceled OR assert_failure THEN
      GET STACKED DIAGNOSTICS state = RETURNED_SQLSTATE, message = MESSAGE_TEXT, constraint_name = CONSTRAINT_NAME,
        context = PG_EXCEPTION_CONTEXT;
      FOR mark_number IN REVERSE cardinality(marks) .. 1 LOOP EXECUTE marks[mark_number]; END LOOP;
      is_raised := context ~ '^[^\n]* RAISE(\n|$)';
      IF state = '57014' AND number = 0 AND clock_timestamp() - statement_timestamp() >= time_limit THEN
        unmet := 'time';
      ELSIF NOT is_raised AND (state ~ '^(08|25006|40|53[013]|55P03|57|580|72|XX00[12])' OR state LIKE '53%' AND NOT is_calling
          OR state IN ('42501', '42703', '42P01', '42704') AND NOT is_reading AND NOT is_calling AND context !~ 'function (?!inline_code_block)') THEN
        answers := array_append(answers, to_jsonb(message));
        EXIT;
      ELSIF state = '23503' AND number > 0 AND NOT is_raised AND message NOT LIKE 'update or delete %' THEN
        EXIT WHEN place IS NOT NULL AND context !~ '^[^\n]*"INSERT '
          OR EXISTS (SELECT FROM pg_constraint WHERE conname = run.constraint_name::name AND NOT convalidated);
      END IF;
      answers := array_append(answers, jsonb_build_object(
        'op', place, 'unmet', unmet, 'sqlstate', state, 'message', message, 'constraint', constraint_name, 'is_reading', is_reading, 'is_raised', is_raised));
    END;
    IF pg_my_temp_schema() <> 0 THEN
      is_last := is_last OR EXISTS (SELECT FROM pg_locks JOIN pg_class c ON c.oid = relation WHERE pid = pg_backend_pid() AND relpersistence = 't');
    END IF;
    all_bytes := all_bytes + result_bytes;
    EXIT WHEN is_last OR all_bytes > 4000000 OR clock_timestamp() - began > '100ms';
  END LOOP;
  PERFORM set_config('cellsync.answers', to_jsonb(answers)::text, true), set_config('statement_timeout', '0', true),
    set_config('lock_timeout', '0', true), set_config('plan_cache_mode', 'auto', true);
END)sql";

// The block, and the JSON that it reads.
struct Script {
  std::string block;
  std::string events;
};

Script ScriptFor(const Model& model, const std::vector<const Event*>& events) {
  TextMap<size_t> numbers;
  std::string shapes;
  std::string json = "[";
  for (const Event* event : events) {
    json += event == events.front() ? "[" : ",[";
    for (const Op& op : event->ops) {
      const OpSql sql = SqlOf(model, *event, op);
      const auto [shape, is_new] = numbers.try_emplace(sql.statements, numbers.size());
      if (is_new) shapes += fmt::format("        WHEN {} THEN {}\n", shape->second, sql.statements);
      json += fmt::format("{}[{}", &op == event->ops.data() ? "" : ",", shape->second);
      for (const Value& value : sql.values) json += "," + (value ? JsonString(*value) : "null");
      json += ']';
    }
    json += ']';
  }
  return {.block = "DO " + QuoteLiteral(fmt::format(kBlock, fmt::arg("shapes", shapes))),
          .events = json + "]"};
}

StatusOr<TurnEvents> Run(Sql& sql, const HandOverRequest& request,
                         const std::vector<const Event*>& events, const Script& script) {
  if (events.empty()) return request.Conclude({}, "");
  // Only the first can be rejected for its time. Another is tried again.
  const absl::Duration limit = events[0]->HasCall() ? request.call_limit : kEventLimit;
  RETURN_IF_ERROR(sql.Do(fmt::format(kEventSettings, sql.Own("parked")),
                         {TurnIdText(request.start.id), script.events,
                          std::to_string(absl::ToInt64Milliseconds(limit))}));
  ASSIGN_OR_RETURN(const Value text,
                   sql.One(script.block + "; SELECT current_setting('cellsync.answers')"));
  JsonParser parser;
  ASSIGN_OR_RETURN(const Json* all, parser.Parse(text.value_or("")));
  std::vector<Answer> answers;
  std::string stall;
  for (const Json& answer : *all) {
    const Event& event = *events[answers.size()];
    if (answer.IsString()) {
      stall = answer.text;
    } else {
      answers.push_back(ReadAnswer(event, answer, limit));
    }
  }
  return request.Conclude(std::move(answers), std::move(stall));
}

StatusOr<HandedOver> RunUncommitted(Sql& sql, const Model& model, const HandOverRequest& request) {
  // Before the transaction, which must not stand idle.
  std::vector<const Event*> events;
  for (const Handed& handed : request.events) {
    if (request.MustRun(handed)) events.push_back(&handed.event);
  }
  const Script script = ScriptFor(model, events);

  ASSIGN_OR_RETURN(const Position position, BeginWriting(sql));
  ASSIGN_OR_RETURN(std::optional<Turn> turn, BeginTurn(sql, model, request.start, position));
  // Otherwise an earlier attempt did commit, and its answer was lost.
  if (!turn) {
    turn = {.id = request.start.id, .phase = Turn::Phase::kClosed};
    ASSIGN_OR_RETURN(turn->events, Run(sql, request, events, script));
    turn->digest = turn->events.taken > 0 ? request.now_ms : 0;
    RETURN_IF_ERROR(WriteClosedTurn(sql, *turn, request.Causes(turn->events.taken)));
  }
  ASSIGN_OR_RETURN(InboxPage page, ReadInboxPage(sql, model, turn->id, kBeforeAllPlaces));
  if (page.is_last) {
    ASSIGN_OR_RETURN(page.sequences, ReadMovedSequences(sql, model, request.sequences, false));
  }
  return HandedOver{.turn = *std::move(turn), .first_page = std::move(page)};
}

}  // namespace

StatusOr<HandedOver> RunEvents(Sql& sql, const Model& model, const HandOverRequest& request) {
  auto handed = RunUncommitted(sql, model, request);
  if (IsSurprise(handed.status())) return handed;
  if (!handed.ok()) return Postponed("{}", Message(handed.status()));
  const Status committed = sql.Commit();
  if (!committed.ok()) return Unavailable("{}", Message(committed));
  return handed;
}

}  // namespace cellsync
