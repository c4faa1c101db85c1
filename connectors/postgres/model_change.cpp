#include "connectors/postgres/model_change.h"

#include "connectors/postgres/capture.h"
#include "connectors/postgres/guards.h"
#include "connectors/postgres/own_tables.h"
#include "connectors/postgres/parked_rows.h"
#include "connectors/postgres/residents.h"
#include "core/model/build.h"
#include "core/values/array.h"

namespace cellsync {
namespace {

// NULL in place of a column stands for an insert or a delete.
constexpr std::string_view kWrittenInTurn = R"sql(
SELECT DISTINCT table_name, changed FROM {0}, LATERAL (
  SELECT NULL WHERE before IS NULL OR after IS NULL
  UNION ALL
  SELECT key FROM json_each_text(before::json) b FULL JOIN json_each_text(after::json) a USING (key)
  WHERE before IS NOT NULL AND after IS NOT NULL AND a.value IS DISTINCT FROM b.value) c(changed)
WHERE turn = (SELECT id FROM {1}))sql";

Status ChangeTables(Sql& sql, const ModelChange& change) {
  const schema::Schema& schema = change.next.schema;
  ASSIGN_OR_RETURN(const Model model, BuildModel(schema));
  RETURN_IF_ERROR(ForgetParents(sql));
  RETURN_IF_ERROR(RestartResidents(sql, model, change.kept_resident));
  RETURN_IF_ERROR(
      sql.Do(fmt::format("DELETE FROM {} WHERE table_name <> ALL ($1)", sql.Own("inbox")),
             {ArrayLiteral({change.kept_in_inbox.begin(), change.kept_in_inbox.end()})}));
  RETURN_IF_ERROR(
      sql.Do(fmt::format("UPDATE {} SET seals = NULL, strayed = '{{}}'", sql.Own("turn"))));
  if (change.sets_guards) return SetGuards(sql, schema);
  ASSIGN_OR_RETURN(const auto stale, FindStaleCapture(sql, schema));
  return stale.empty() ? OkStatus() : SetCapture(sql, schema);
}

}  // namespace

StatusOr<Leftovers> ReadLeftovers(Sql& sql, const schema::Schema& next) {
  Leftovers leftovers;
  ASSIGN_OR_RETURN(const auto written,
                   sql.Rows(fmt::format(kWrittenInTurn, sql.Own("inbox"), sql.Own("turn"))));
  for (const Row& row : written) {
    Leftovers::Written& table = leftovers.in_turn[row[0].value_or("")];
    table.adds_or_removes = table.adds_or_removes || !row[1];
    if (row[1]) table.columns.insert(*row[1]);
  }
  ASSIGN_OR_RETURN(const auto parked,
                   sql.Rows("SELECT DISTINCT table_name FROM " + sql.Own("parked")));
  for (const Row& row : parked) leftovers.parked.insert(row[0].value_or(""));
  ASSIGN_OR_RETURN(const auto strayed, sql.Rows(fmt::format("SELECT {}()", sql.Own("unsealed"))));
  for (const Row& row : strayed) leftovers.strayed.insert(static_cast<uint32_t>(IntegerOf(row[0])));
  ASSIGN_OR_RETURN(
      const Value is_owner,
      sql.One("SELECT pg_has_role(proowner, 'USAGE') FROM pg_proc WHERE oid = to_regproc($1)",
              {sql.Own("guard")}));
  if (is_owner != "t") {
    ASSIGN_OR_RETURN(leftovers.need_owner, FindStaleCapture(sql, next));
  }
  return leftovers;
}

Status StoreModelChange(Sql& sql, const ModelChange& change) {
  ASSIGN_OR_RETURN(const Position position, BeginWriting(sql));
  // An earlier attempt did commit, and its answer was lost.
  if (position == change.next.position) return sql.RollBack();
  if (position != change.from) return Surprise("PostgreSQL's position has moved");
  if (change.is_of_tables) RETURN_IF_ERROR(ChangeTables(sql, change));
  ASSIGN_OR_RETURN(WantedMoves moves, ReadMoves(sql));
  std::erase_if(moves.cells, [&](const auto& move) {
    return std::ranges::count(change.next.schema.cells(), move.second) == 0;
  });
  RETURN_IF_ERROR(WriteStored(sql, change.next));
  RETURN_IF_ERROR(WriteMoves(sql, moves));
  return sql.Commit();
}

}  // namespace cellsync
