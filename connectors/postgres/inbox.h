// Reads what a turn has changed. All of these work inside the caller's transaction.
#pragma once

#include <set>

#include "connectors/postgres/sql.h"
#include "core/journal/turn.h"

namespace cellsync {

// The net changes of some places after `after`, without the sequences. With `only`, just that
// table's.
StatusOr<InboxPage> ReadInboxPage(Sql& sql, const Model& model, uint64_t turn, int64_t after,
                                  const Table* only = nullptr);

// The names of the tables that have rows in it.
StatusOr<std::set<std::string>> ReadInboxTables(Sql& sql, uint64_t turn);

// For an inbox whose rows cannot be read, as when a column was away while the turn wrote. Has the
// next term load its tables anew, and ends the transaction. A surprise, or `cause` if that has been
// tried already.
Status GiveUpOnInbox(Sql& sql, const Model& model, uint64_t turn, const Status& cause);

}  // namespace cellsync
