#include "connectors/postgres/turn_figures.h"

#include "connectors/postgres/turn_table.h"

namespace cellsync {

StatusOr<TurnFigures> ReadTurnFigures(Sql& sql) {
  TurnFigures figures;
  ASSIGN_OR_RETURN(const Value exists, sql.One("SELECT to_regclass($1)", {sql.Own("turn")}));
  if (!exists) return figures;
  ASSIGN_OR_RETURN(
      const auto totals,
      sql.Rows("SELECT counted_from, taken, (extract(epoch FROM took) * 1000)::bigint FROM " +
               sql.Own("turn")));
  figures.counted_from = IntegerOf(totals.at(0)[0]);
  figures.turns = IntegerOf(totals.at(0)[1]);
  figures.took = absl::Milliseconds(IntegerOf(totals.at(0)[2]));
  ASSIGN_OR_RETURN(const auto causes,
                   sql.Rows(fmt::format("SELECT cause, events FROM {} ORDER BY 2 DESC, 1",
                                        sql.Own("handed_over"))));
  for (const Row& cause : causes) {
    figures.causes.push_back({.name = cause[0].value_or(""), .events = IntegerOf(cause[1])});
    figures.handed_over += figures.causes.back().events;
  }
  ASSIGN_OR_RETURN(const std::vector<Visitor> visitors, ReadVisitors(sql));
  for (const Visitor& visitor : visitors) {
    ASSIGN_OR_RETURN(
        const auto rows,
        sql.Rows("SELECT usename, application_name FROM pg_stat_activity WHERE pid = $1",
                 {std::to_string(visitor.pid)}));
    if (!rows.empty())
      figures.sessions.push_back({.visitor = visitor,
                                  .role = rows[0][0].value_or(""),
                                  .application = rows[0][1].value_or("")});
  }
  return figures;
}

}  // namespace cellsync
