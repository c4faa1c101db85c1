#include "connectors/postgres/turn_table.h"

#include <absl/strings/escaping.h>

#include "connectors/postgres/own_tables.h"
#include "connectors/postgres/progress.h"
#include "connectors/postgres/sequences.h"
#include "core/base/hex.h"
#include "core/journal/codec.h"
#include "core/turns/rules.h"
#include "core/values/array.h"

namespace cellsync {
namespace {

// In the order of Turn::Phase.
constexpr std::array<std::string_view, 4> kPhases = {"open", "draining", "closed", "lost"};
// A session that is past its limit fails by itself at its next step, if it takes one.
constexpr absl::Duration kGrace = absl::Seconds(1);

std::vector<std::string> Names(const Value& json) {
  std::vector<std::string> names;
  for (const Value& name : Elements({.array = true}, json.value_or("[]")))
    names.push_back(name.value_or(""));
  return names;
}

Status Gone() { return Surprise("PostgreSQL is no longer in the turn that it was given"); }

// Where this role may not, `status` names the session.
void EndSession(Sql& sql, int64_t pid) {
  sql.Glance(
         fmt::format("SELECT pg_terminate_backend(pid) FROM {}() WHERE pid = {} AND ms_left <= 0",
                     sql.Own("visitors"), pid))
      .IgnoreError();
}

// A session that has set its constraints immediate holds the row until it ends.
Status LockAgainstSessions(Sql& sql) {
  const Status locked = sql.Do(fmt::format(
      "SET LOCAL lock_timeout = '100ms'; SELECT FROM {} FOR UPDATE; SET LOCAL lock_timeout = 0",
      sql.Own("turn")));
  if (locked.ok() || !sql.TimedOutOnLock()) return locked;
  RETURN_IF_ERROR(sql.RollBack());
  ASSIGN_OR_RETURN(const std::vector<Visitor> visitors, ReadVisitors(sql));
  for (const Visitor& visitor : visitors) {
    if (visitor.IsWaiting() || visitor.IsInside()) continue;
    EndSession(sql, visitor.pid);
    return Unavailable("{}: session {} is past its limit, and keeps the turn from closing",
                       sql.Name(), visitor.pid);
  }
  return Unavailable("{}: a session keeps the turn from closing", sql.Name());
}

// The digest of a turn's commits, and the tables that they wrote elsewhere.
std::string SumOfVisits(const Sql& sql) {
  return fmt::format(
      R"(SELECT coalesce(sum(abs(hashtext(xid || ' ' || extract(epoch FROM ends))::bigint) + 1), 0)::bigint,
    ARRAY(SELECT DISTINCT unnest(v.elsewhere) FROM {0} v WHERE v.turn = t.id ORDER BY 1) FROM {0} WHERE turn = t.id)",
      sql.Own("visits"));
}

Status Close(Sql& sql) {
  RETURN_IF_ERROR(LockAgainstSessions(sql));
  return sql.Do(
      fmt::format(R"(UPDATE {} t SET phase = 'closed', (digest, elsewhere) = ({}), began = NULL,
    taken = taken + (began IS NOT NULL)::int, took = took + coalesce(clock_timestamp() - began, '0') WHERE phase IN ('open', 'draining'))",
                  sql.Own("turn"), SumOfVisits(sql)));
}

Status SetOpen(Sql& sql, uint64_t id, absl::Duration limit) {
  return sql.Do(
      fmt::format(
          R"(UPDATE {} SET id = $1, phase = 'open', server = {}(), usual_limit = $2::bigint * interval '1ms',
    began = coalesce(began, (SELECT clock_timestamp() FROM {}() LIMIT 1)),
    seals = coalesce(seals, (SELECT jsonb_object_agg(name, seal) FROM {}())))",
          sql.Own("turn"), sql.Own("this_server"), sql.Own("visitors"), sql.Own("seals")),
      {TurnIdText(id), std::to_string(absl::ToInt64Milliseconds(limit))});
}

Status SetSequences(Sql& sql, const Model& model, const TurnStart& start) {
  for (const auto& [sequence, last] : start.sequences)
    RETURN_IF_ERROR(AdvanceSequence(sql, model.sequences[sequence], last));
  return OkStatus();
}

StatusOr<bool> IsOnThisServer(Sql& sql, uint64_t turn) {
  ASSIGN_OR_RETURN(
      const Value found,
      sql.One(fmt::format("SELECT id FROM {} WHERE id = $1 AND phase IS NOT NULL AND server = {}()",
                          sql.Own("turn"), sql.Own("this_server")),
              {TurnIdText(turn)}));
  return found.has_value();
}

}  // namespace

StatusOr<std::optional<Turn>> ReadTurn(Sql& sql) {
  enum Field : uint8_t { kId, kPhase, kDigest, kElsewhere, kThrough, kEvents };
  ASSIGN_OR_RETURN(const auto rows, sql.Rows(fmt::format(R"(
SELECT id, phase, CASE WHEN phase IN ('open', 'draining') THEN (SELECT count(*) FROM {} WHERE turn = t.id) ELSE digest END,
  to_jsonb(elsewhere), absorbed_through, encode(events, 'hex') FROM {} t WHERE phase IS NOT NULL)",
                                                         sql.Own("visits"), sql.Own("turn"))));
  if (rows.empty()) return std::nullopt;
  const Row& row = rows[0];
  Turn turn{.id = static_cast<uint64_t>(IntegerOf(row[kId])),
            .phase = static_cast<Turn::Phase>(std::ranges::find(kPhases, row[kPhase].value_or("")) -
                                              kPhases.begin()),
            .digest = IntegerOf(row[kDigest]),
            .wrote_elsewhere = Names(row[kElsewhere]),
            .absorbed_through = row[kThrough] ? IntegerOf(row[kThrough]) : kBeforeAllPlaces};
  ASSIGN_OR_RETURN(turn.events, DecodeTurnEvents(BytesOfHex(row[kEvents].value_or(""))));
  return turn;
}

StatusOr<std::optional<Turn>> BeginTurn(Sql& sql, const Model& model, const TurnStart& start,
                                        const Position& position) {
  ASSIGN_OR_RETURN(std::optional<Turn> turn, ReadTurn(sql));
  RETURN_IF_ERROR(CheckMayBegin(start, position, turn));
  if (!turn) RETURN_IF_ERROR(SetSequences(sql, model, start));
  return turn;
}

Status OpenTurn(Sql& sql, const Model& model, const TurnStart& start, absl::Duration limit) {
  ASSIGN_OR_RETURN(const Position position, BeginWriting(sql));
  ASSIGN_OR_RETURN(const std::optional<Turn> begun, BeginTurn(sql, model, start, position));
  if (begun) {
    ASSIGN_OR_RETURN(const bool is_here, IsOnThisServer(sql, start.id));
    if (!is_here || begun->phase >= Turn::Phase::kClosed) return Gone();
  }
  RETURN_IF_ERROR(SetOpen(sql, start.id, limit));
  return sql.Commit();
}

Status LeaveTurnOpen(Sql& sql, const Model& model, const TurnStart& start, absl::Duration limit) {
  ASSIGN_OR_RETURN(const Position position, BeginWriting(sql));
  ASSIGN_OR_RETURN(const std::optional<Turn> turn, ReadTurn(sql));
  const bool is_in_the_way =
      turn && (turn->phase == Turn::Phase::kLost || turn->absorbed_through != kBeforeAllPlaces ||
               turn->events.taken > 0);
  if (position != start.at || is_in_the_way) return sql.RollBack();
  RETURN_IF_ERROR(SetSequences(sql, model, start));
  RETURN_IF_ERROR(SetOpen(sql, turn ? turn->id : start.id, limit));
  return sql.Commit();
}

// A crash can lose this without harm: the turn is then no longer open anyway.
Status StopAdmitting(Sql& sql, uint64_t turn) {
  ASSIGN_OR_RETURN(
      const auto stopped,
      sql.Glance(fmt::format(
          "SET LOCAL transaction_isolation = 'read committed'; SET LOCAL synchronous_commit = off; "
          "UPDATE {} SET phase = 'draining' "
          "WHERE id = {} AND phase IN ('open', 'draining') AND server = {}() RETURNING id",
          sql.Own("turn"), TurnIdText(turn), sql.Own("this_server"))));
  return stopped.empty() ? Gone() : OkStatus();
}

StatusOr<Turn> CloseTurn(Sql& sql, uint64_t turn) {
  RETURN_IF_ERROR(BeginWriting(sql).status());
  ASSIGN_OR_RETURN(const bool is_here, IsOnThisServer(sql, turn));
  if (!is_here) return Gone();
  ASSIGN_OR_RETURN(std::optional<Turn> closed, CloseAnyTurn(sql));
  if (!closed) return Gone();
  RETURN_IF_ERROR(sql.Commit());
  return *std::move(closed);
}

StatusOr<std::optional<Turn>> CloseAnyTurn(Sql& sql) {
  ASSIGN_OR_RETURN(std::optional<Turn> turn, ReadTurn(sql));
  if (!turn || turn->phase >= Turn::Phase::kClosed) return turn;
  RETURN_IF_ERROR(Close(sql));
  return ReadTurn(sql);
}

StatusOr<std::vector<Visitor>> ReadVisitors(Sql& sql) {
  ASSIGN_OR_RETURN(const auto rows,
                   sql.Glance(fmt::format("SELECT * FROM {}()", sql.Own("visitors"))));
  std::vector<Visitor> visitors;
  for (const Row& row : rows) {
    Visitor& visitor =
        visitors.emplace_back(Visitor{.pid = IntegerOf(row[0]), .is_host = row[1] == "t"});
    if (row[2]) visitor.time_left = absl::Milliseconds(IntegerOf(row[2]));
  }
  return visitors;
}

void EndOverstayers(Sql& sql, const std::vector<Visitor>& visitors) {
  for (const Visitor& visitor : visitors) {
    if (visitor.time_left && *visitor.time_left < -kGrace) EndSession(sql, visitor.pid);
  }
}

Status WriteClosedTurn(Sql& sql, Turn& turn, const std::map<std::string, int64_t>& causes) {
  ArrayLiteralBuilder names;
  ArrayLiteralBuilder counts;
  for (const auto& [cause, count] : causes) {
    names.Add(cause);
    counts.Add(std::to_string(count));
  }
  ASSIGN_OR_RETURN(
      const Value elsewhere,
      sql.One(
          fmt::format(R"(
WITH counted AS (
  INSERT INTO {} AS h SELECT unnest($3::text[]), unnest($4::bigint[]), now()
  ON CONFLICT (cause) DO UPDATE SET events = h.events + excluded.events, last_at = now())
UPDATE {} SET id = $1, phase = 'closed', digest = $5, elsewhere = {}(), events = decode($2, 'base64'),
  taken = taken + 1, took = took + (clock_timestamp() - now()) RETURNING to_jsonb(elsewhere))",
                      sql.Own("handed_over"), sql.Own("turn"), sql.Own("written_elsewhere")),
          {TurnIdText(turn.id), absl::Base64Escape(EncodeTurnEvents(turn.events)),
           std::move(names).Finish(), std::move(counts).Finish(), std::to_string(turn.digest)}));
  turn.wrote_elsewhere = Names(elsewhere);
  return OkStatus();
}

Status NoteAbsorbed(Sql& sql, int64_t through) {
  return sql.Do(fmt::format("UPDATE {} SET absorbed_through = {}", sql.Own("turn"), through));
}

Status NoteLost(Sql& sql) {
  return sql.Do(fmt::format("UPDATE {} SET phase = 'lost'", sql.Own("turn")));
}

// Dead rows pile up between two vacuums, so the tables are never scanned.
Status ForgetTurn(Sql& sql) {
  return sql.Do(fmt::format(R"(SET LOCAL enable_seqscan = off;
DELETE FROM {1} WHERE turn = (SELECT id FROM {0}); DELETE FROM {2} WHERE turn = (SELECT id FROM {0}); SET LOCAL enable_seqscan TO DEFAULT;
UPDATE {0} SET id = 0, phase = NULL, server = NULL, digest = 0, elsewhere = '{{}}', absorbed_through = NULL, events = NULL, seals = NULL, began = NULL)",
                            sql.Own("turn"), sql.Own("inbox"), sql.Own("visits")));
}

StatusOr<bool> HasInboxRows(Sql& sql) {
  RETURN_IF_ERROR(LockAgainstSessions(sql));
  ASSIGN_OR_RETURN(const Value any,
                   sql.One(fmt::format("SELECT min(place) FROM {} WHERE turn = (SELECT id FROM {})",
                                       sql.Own("inbox"), sql.Own("turn"))));
  return any.has_value();
}

Status TakeTurnAsItStands(Sql& sql, Stored& next) {
  ASSIGN_OR_RETURN(const std::optional<Turn> turn, CloseAnyTurn(sql));
  if (turn && (!next.turn || next.turn->id != turn->id))
    return Surprise("PostgreSQL has had a turn meanwhile; is a daemon running?");
  if (turn) RETURN_IF_ERROR(WriteVerdicts(sql, turn->events.verdicts, next.seq));
  next.turn.reset();
  RETURN_IF_ERROR(ForgetTurn(sql));
  return sql.Do(
      fmt::format("DELETE FROM {}; DELETE FROM {}; UPDATE {} SET strayed = '{{}}', taken = 0, took "
                  "= '0', counted_from = {}",
                  sql.Own("lost_entries"), sql.Own("handed_over"), sql.Own("turn"), next.seq));
}

Status HostTurn(Sql& sql, absl::Duration limit) {
  ASSIGN_OR_RETURN(const Stored stored, RequireStored(sql));
  if (stored.has_old_format)
    return Unsafe("cellsync's tables need an upgrade; run `cellsync migrate`, or start a daemon");
  RETURN_IF_ERROR(sql.Do(fmt::format(
      "UPDATE {} SET strangers = ARRAY(SELECT pid FROM pg_stat_activity)", sql.Own("turn"))));
  RETURN_IF_ERROR(sql.Begin());
  RETURN_IF_ERROR(sql.Do(fmt::format(
      "SET LOCAL application_name = 'cellsync turn'; SET LOCAL idle_in_transaction_session_timeout "
      "= 0; "
      "SELECT pg_advisory_xact_lock_shared({}(secret, pg_backend_pid(), 'hosts'), 0) FROM {}",
      sql.Own("sign"), sql.Own("turn"))));
  // With no parameter, the statement leaves no snapshot behind for CREATE INDEX CONCURRENTLY to
  // wait for.
  return sql.Do(
      fmt::format("SELECT {}('{}ms')", sql.Own("take_turn"), absl::ToInt64Milliseconds(limit)));
}

}  // namespace cellsync
