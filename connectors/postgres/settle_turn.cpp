#include "connectors/postgres/settle_turn.h"

#include <absl/strings/escaping.h>
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include "connectors/postgres/inbox.h"
#include "connectors/postgres/statements.h"
#include "connectors/postgres/turn_table.h"
#include "core/base/hex.h"
#include "core/flush/schedule.h"
#include "core/journal/codec.h"
#include "core/turns/rules.h"

namespace cellsync {
namespace {

using OnChanges = std::function<Status(const std::vector<Change>&)>;
// Calls its argument with all of a turn's changes, some at a time.
using Pages = std::function<Status(const OnChanges&)>;

// A row leaves and comes back, so that unique values can change places in any order. But that would
// lose its excluded columns.
Status WriteSome(Sql& sql, const Model& model, const std::vector<Change>& changes, bool undoes,
                 Statement::Verb verb) {
  std::vector<RowWrite> writes;
  for (const Change& change : changes) {
    RowWrite write{
        .table = change.table, .key = change.key, .before = change.before, .after = change.after};
    if (undoes) std::swap(write.before, write.after);
    const bool stays = write.before && write.after && !model.tables[change.table].excluded.empty();
    if (stays != (verb == Statement::Verb::kUpdate)) continue;
    if (verb == Statement::Verb::kDelete) write.after = {};
    if (verb == Statement::Verb::kInsert) write.before = {};
    if (write.before || write.after) writes.push_back(std::move(write));
  }
  for (const Statement& statement : Schedule(model, writes)) {
    const Table& table = model.tables[statement.table];
    const Status written = RunStatement(sql, table, statement, statement.rows);
    if (written.ok()) continue;
    if (absl::IsUnavailable(written)) return written;
    return LostTurn(
        fmt::format("its rows of {} cannot be written again: {}", table.name, Message(written)));
  }
  return OkStatus();
}

// Users' triggers and foreign keys' actions have had their effect, which is among the changes.
Status Rewrite(Sql& sql, const Model& model, const Pages& pages, bool undoes) {
  bool is_replica = false;
  for (const Statement::Verb verb :
       {Statement::Verb::kDelete, Statement::Verb::kUpdate, Statement::Verb::kInsert}) {
    RETURN_IF_ERROR(pages([&](const std::vector<Change>& changes) {
      if (changes.empty()) return OkStatus();
      const Status set = std::exchange(is_replica, true)
                             ? OkStatus()
                             : sql.Do("SET LOCAL session_replication_role = replica");
      if (IsUnsafe(set)) {
        return LostTurn(
            fmt::format("to write its rows of {} again, this role needs GRANT SET ON PARAMETER "
                        "session_replication_role",
                        model.tables[changes[0].table].name));
      }
      RETURN_IF_ERROR(set);
      return WriteSome(sql, model, changes, undoes, verb);
    }));
  }
  return is_replica ? sql.Do("SET LOCAL session_replication_role = origin") : OkStatus();
}

Status Undo(Sql& sql, const Model& model, const Turn& turn) {
  const Pages inbox = [&](const OnChanges& visit) -> Status {
    for (int64_t after = turn.absorbed_through;;) {
      ASSIGN_OR_RETURN(const InboxPage page, ReadInboxPage(sql, model, turn.id, after));
      RETURN_IF_ERROR(visit(page.changes));
      if (page.is_last) return OkStatus();
      after = page.through;
    }
  };
  return Rewrite(sql, model, inbox, true);
}

Status Redo(Sql& sql, const Model& model, const Entry& last) {
  const Pages entries = [&](const OnChanges& visit) -> Status {
    for (std::string after = "0";;) {
      ASSIGN_OR_RETURN(const auto rows,
                       sql.Rows(fmt::format("SELECT number, encode(entry, 'hex') FROM {} WHERE "
                                            "number > $1 ORDER BY 1 LIMIT 1",
                                            sql.Own("lost_entries")),
                                {after}));
      if (rows.empty()) return visit(last.changes);
      ASSIGN_OR_RETURN(const Entry entry, DecodeEntry(model, BytesOfHex(rows[0][1].value_or(""))));
      RETURN_IF_ERROR(visit(entry.changes));
      after = rows[0][0].value_or("");
    }
  };
  RETURN_IF_ERROR(Rewrite(sql, model, entries, false));
  return sql.Do("DELETE FROM " + sql.Own("lost_entries"));
}

Status CheckNothingElsewhere(const std::vector<std::string>& tables, const Flush& flush) {
  if (tables.empty() || flush.accepts_lost_writes) return OkStatus();
  return LostTurn(
      fmt::format("the journal lacks what it wrote to {}. `cellsync migrate --accept-lost-writes` "
                  "goes on without that",
                  fmt::join(tables, ", ")));
}

// Its events have run again since. But nobody has told a session that its commit was lost.
Status DropStray(Sql& sql, const Model& model, const Turn& turn, const Flush& flush) {
  const bool has_sessions_writes = turn.digest != 0 && turn.events.taken == 0;
  if ((has_sessions_writes || !turn.wrote_elsewhere.empty()) && !flush.accepts_lost_writes)
    return LostTurn(
        "it now has writes of another, which the journal went on without. `cellsync migrate "
        "--accept-lost-writes` undoes those");
  RETURN_IF_ERROR(Undo(sql, model, turn));
  return ForgetTurn(sql);
}

// Its entries are set aside until the last has come, so that the tables never hold half of it.
Status WriteAgain(Sql& sql, const Model& model, const std::optional<Turn>& turn,
                  const Flush& flush) {
  const Entry& entry = *flush.absorbed;
  const Absorbed absorbed = entry.absorbed.value_or(Absorbed());
  RETURN_IF_ERROR(CheckNothingElsewhere(absorbed.wrote_elsewhere, flush));
  const bool is_stray = turn && turn->phase != Turn::Phase::kLost && turn->id != absorbed.turn;
  if (is_stray) RETURN_IF_ERROR(DropStray(sql, model, *turn, flush));
  if (!absorbed.is_last) {
    RETURN_IF_ERROR(NoteLost(sql));
    return sql.Do(fmt::format("INSERT INTO {} (entry) VALUES (decode($1, 'base64'))",
                              sql.Own("lost_entries")),
                  {absl::Base64Escape(EncodeEntry(model, entry, 0))});
  }
  if (absorbed.digest != 0)
    spdlog::warn("PostgreSQL has lost a turn; writing its rows again from the journal");
  if (turn && !is_stray) RETURN_IF_ERROR(Undo(sql, model, *turn));
  RETURN_IF_ERROR(Redo(sql, model, entry));
  return ForgetTurn(sql);
}

}  // namespace

Status SettleTurn(Sql& sql, const Model& model, const Flush& flush) {
  ASSIGN_OR_RETURN(const std::optional<Turn> turn, CloseAnyTurn(sql));
  switch (SettlementOf(flush, turn)) {
    case Settlement::kNothing: return OkStatus();
    case Settlement::kDropStray: return DropStray(sql, model, turn.value_or(Turn()), flush);
    case Settlement::kWriteAgain: return WriteAgain(sql, model, turn, flush);
    case Settlement::kAbsorb: break;
  }
  const Absorbed absorbed = flush.absorbed->absorbed.value_or(Absorbed());
  return absorbed.is_last ? ForgetTurn(sql) : NoteAbsorbed(sql, absorbed.through);
}

}  // namespace cellsync
