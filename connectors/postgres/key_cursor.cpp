#include "connectors/postgres/key_cursor.h"

#include "connectors/postgres/own_tables.h"
#include "connectors/postgres/statements.h"
#include "core/model/row_keys.h"

namespace cellsync {

Task<StatusOr<Position>> KeyCursor::Open(const std::string& condition) {
  const std::string declaration = fmt::format(
      "DECLARE keys NO SCROLL CURSOR FOR SELECT {} FROM (SELECT * FROM {} WHERE ({}\n)) t WHERE $1",
      KeyAsText(table_), table_.sql_name, condition);
  return postgres_->Run<StatusOr<Position>>([declaration](Sql& sql) -> StatusOr<Position> {
    RETURN_IF_ERROR(sql.Begin(Sql::Isolation::kSnapshot));
    RETURN_IF_ERROR(
        sql.Do("SET LOCAL idle_in_transaction_session_timeout = '10min'; "
               "SET LOCAL cursor_tuple_fraction = 1"));
    // With a parameter, PostgreSQL takes only one statement.
    RETURN_IF_ERROR(sql.Do(declaration, {"true"}));
    return ReadStoredPosition(sql);
  });
}

Task<StatusOr<std::vector<std::string>>> KeyCursor::Next() {
  using Found = StatusOr<std::vector<std::string>>;
  return postgres_->Run<Found>([&table = table_](Sql& sql) -> Found {
    ASSIGN_OR_RETURN(const std::vector<Row> rows, sql.Rows("FETCH 5000 FROM keys"));
    std::vector<std::string> keys;
    keys.reserve(rows.size());
    for (const Row& row : rows) keys.push_back(RowKey(table, row));
    return keys;
  });
}

}  // namespace cellsync
