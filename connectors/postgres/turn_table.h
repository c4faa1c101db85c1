// The one row that says which turn PostgreSQL is in, and the sessions that ask for one.
#pragma once

#include "connectors/postgres/database.h"
#include "connectors/postgres/sql.h"

namespace cellsync {

// Turns' ids are unsigned, and PostgreSQL's integers are not.
inline std::string TurnIdText(uint64_t id) { return std::to_string(static_cast<int64_t>(id)); }

StatusOr<std::optional<Turn>> ReadTurn(Sql& sql);

// These make their own transactions, and are as in Database.
Status OpenTurn(Sql& sql, const Model& model, const TurnStart& start, absl::Duration limit);
Status StopAdmitting(Sql& sql, uint64_t turn);
StatusOr<Turn> CloseTurn(Sql& sql, uint64_t turn);
StatusOr<std::vector<Visitor>> ReadVisitors(Sql& sql);
// Ends those that are well past their limits, where this role may.
void EndOverstayers(Sql& sql, const std::vector<Visitor>& visitors);
// For a command that leaves no daemon running. A turn of sessions that the journal has nothing of
// yet goes on; beside any other, this does nothing.
Status LeaveTurnOpen(Sql& sql, const Model& model, const TurnStart& start, absl::Duration limit);

// The rest work inside a transaction that BeginWriting began.

// Checks the position, and sets the sequences. Returns the turn if an earlier attempt has begun it.
StatusOr<std::optional<Turn>> BeginTurn(Sql& sql, const Model& model, const TurnStart& start,
                                        const Position& position);
// Stores a turn that has been all in this transaction.
Status WriteClosedTurn(Sql& sql, Turn& turn, const std::map<std::string, int64_t>& causes);
// Closes it if it is open, on whichever server.
StatusOr<std::optional<Turn>> CloseAnyTurn(Sql& sql);
Status NoteAbsorbed(Sql& sql, int64_t through);
Status NoteLost(Sql& sql);
// With its inbox.
Status ForgetTurn(Sql& sql);
// Also keeps sessions from committing until this transaction ends.
StatusOr<bool> HasInboxRows(Sql& sql);

// Ends any turn without absorbing it: the tables count as they stand. A surprise if it is not
// `next.turn`.
Status TakeTurnAsItStands(Sql& sql, Stored& next);
// The guard admits the sessions that connect from now on. The transaction stays open.
Status HostTurn(Sql& sql, absl::Duration limit);

}  // namespace cellsync
