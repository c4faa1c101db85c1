#include "connectors/postgres/inbox.h"

#include "connectors/postgres/capture.h"
#include "connectors/postgres/turn_table.h"
#include "core/turns/net_changes.h"
#include "core/values/array.h"

namespace cellsync {
namespace {

// One page is one EXEC on each Redis server. The first is larger, so that most turns fit it.
constexpr size_t kFirstPageRows = 10'000;
constexpr size_t kPageRows = 4000;
constexpr size_t kInboxPageBytes = size_t{8} << 20U;

// $1 is the turn, and $2 the place to go on from. The first row says where the page ends, or has
// NULL if it takes all that is left. The others are versions of rows, each with how much more often
// it was written than replaced: a row that changed a million times still makes two.
constexpr std::string_view kPage = R"sql(
WITH sized AS (
  SELECT place, count(*) OVER so_far AS rows, sum(coalesce(octet_length(before), 0) + coalesce(octet_length(after), 0)) OVER so_far AS bytes
  FROM (SELECT * FROM {inbox} WHERE turn = $1 AND place > $2 {filter} ORDER BY place LIMIT {rows}) first
  WINDOW so_far AS (ORDER BY place ROWS UNBOUNDED PRECEDING)
), bound AS MATERIALIZED (SELECT min(place) AS through FROM sized WHERE rows = {rows} OR bytes >= {bytes})
SELECT NULL, NULL, through FROM bound
UNION ALL
SELECT table_name, version, sum(sign) FROM {inbox}, LATERAL (VALUES (before, -1), (after, 1)) sides(version, sign)
WHERE turn = $1 AND place > $2 AND place <= coalesce((SELECT through FROM bound), 9223372036854775807) {filter} AND version IS NOT NULL
GROUP BY table_name, version HAVING sum(sign) <> 0)sql";

enum InboxField : uint8_t { kChangedTable, kVersion, kNumber };

}  // namespace

StatusOr<InboxPage> ReadInboxPage(Sql& sql, const Model& model, uint64_t turn, int64_t after,
                                  const Table* only) {
  Sql::Parameters parameters = {TurnIdText(turn), std::to_string(after)};
  if (only != nullptr) parameters.push_back(only->name);
  // The statistics never know how large the inbox is now.
  RETURN_IF_ERROR(
      sql.Do("SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL "
             "work_mem = '32MB'"));
  ASSIGN_OR_RETURN(
      const auto rows,
      sql.Rows(fmt::format(kPage, fmt::arg("inbox", sql.Own("inbox")),
                           fmt::arg("filter", only != nullptr ? "AND table_name = $3" : ""),
                           fmt::arg("rows", after == kBeforeAllPlaces ? kFirstPageRows : kPageRows),
                           fmt::arg("bytes", kInboxPageBytes)),
               parameters));
  RETURN_IF_ERROR(
      sql.Do("SET LOCAL enable_seqscan TO DEFAULT; SET LOCAL enable_bitmapscan TO DEFAULT"));
  InboxPage page;
  NetChanges net(model);
  for (const Row& row : rows) {
    if (!row[kChangedTable]) {
      page.is_last = !row[kNumber];
      page.through = IntegerOf(row[kNumber]);
      continue;
    }
    const Table* table = model.FindTable(*row[kChangedTable]);
    if (model.held_up.contains(*row[kChangedTable])) continue;
    if (table == nullptr)
      return Unsafe("the inbox has rows of {}, which is not cached", *row[kChangedTable]);
    ASSIGN_OR_RETURN(PackedRow version, ReadCaptured(*table, row[kVersion].value_or("")));
    net.Add(*table, std::move(version), IntegerOf(row[kNumber]));
  }
  ASSIGN_OR_RETURN(page.changes, std::move(net).Finish());
  return page;
}

StatusOr<std::set<std::string>> ReadInboxTables(Sql& sql, uint64_t turn) {
  ASSIGN_OR_RETURN(
      const auto rows,
      sql.Rows(fmt::format("SELECT DISTINCT table_name FROM {} WHERE turn = $1", sql.Own("inbox")),
               {TurnIdText(turn)}));
  std::set<std::string> names;
  for (const Row& row : rows) names.insert(row[0].value_or(""));
  return names;
}

Status GiveUpOnInbox(Sql& sql, const Model& model, uint64_t turn, const Status& cause) {
  ASSIGN_OR_RETURN(const auto names, ReadInboxTables(sql, turn));
  RETURN_IF_ERROR(sql.RollBack());
  std::vector<Value> oids;
  for (const Table& table : model.tables) {
    if (names.contains(table.name)) oids.emplace_back(std::to_string(table.oid));
  }
  ASSIGN_OR_RETURN(const auto marked,
                   sql.Rows(fmt::format("UPDATE {} SET strayed = strayed || $1::oid[] WHERE NOT "
                                        "strayed @> $1::oid[] RETURNING 1",
                                        sql.Own("turn")),
                            {ArrayLiteral(oids)}));
  return marked.empty() ? cause : Surprise("{}", Message(cause));
}

}  // namespace cellsync
