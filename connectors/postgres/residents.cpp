#include "connectors/postgres/residents.h"

#include "connectors/postgres/batch.h"
#include "core/sql/syntax.h"

namespace cellsync {
namespace {

constexpr size_t kKeysAtOnce = 2000;

// A row key can be too long for an index. None starts with two percent signs.
constexpr std::string_view kName =
    "CASE WHEN octet_length(key) < 1000 THEN key "
    "ELSE '%%' || encode(sha256(convert_to(key, 'UTF8')), 'hex') END";

// `rows` gives a `head` and a `key`.
std::string Inserting(const Sql& sql, std::string_view rows) {
  return fmt::format("INSERT INTO {} SELECT head, {}, key FROM {} ON CONFLICT DO NOTHING",
                     sql.Own("resident"), kName, rows);
}

std::string InsertingArrays(const Sql& sql) {
  return Inserting(sql, "(SELECT unnest($1::text[]), unnest($2::text[])) v(head, key)");
}

// A query for the keys of the families that the parked rows are in.
std::string ParkedFamilies(const Sql& sql, const Model& model, const Table& head) {
  std::vector<Value> names = {head.name};
  for (const size_t table : head.owned) names.emplace_back(model.tables[table].name);
  return fmt::format(
      "SELECT CASE table_name WHEN {} THEN row_key ELSE split_part(row_key, ':', 1) END AS key "
      "FROM {} WHERE table_name = ANY ({})",
      QuoteLiteral(head.name), sql.Own("parked"), QuoteLiteral(ArrayLiteral(names)));
}

StatusOr<TextSet> ReadKeys(Sql& sql, const std::string& query, const Sql::Parameters& parameters) {
  ASSIGN_OR_RETURN(const std::vector<Row> rows, sql.Rows(query, parameters));
  TextSet keys;
  for (const Row& row : rows) keys.insert(row[0].value_or(""));
  return keys;
}

}  // namespace

Status WriteResidents(Sql& sql, const Model& model, const Flush& flush) {
  if (flush.residence.empty()) return OkStatus();
  Batch<2> arrivals(sql, InsertingArrays(sql));
  Batch<2> departures(
      sql, fmt::format("DELETE FROM {} USING (SELECT unnest($1::text[]), unnest($2::text[])) "
                       "v(head, key) WHERE table_name = head AND name = {}",
                       sql.Own("resident"), kName));
  // In this order they find the index's pages hot.
  std::vector<const decltype(flush.residence)::value_type*> families;
  for (const auto& family : flush.residence) families.push_back(&family);
  std::ranges::sort(families, [](const auto* one, const auto* other) { return *one < *other; });
  for (const auto* family : families) {
    const auto& [table, key] = family->first;
    RETURN_IF_ERROR((family->second ? arrivals : departures).Add({model.tables[table].name, key}));
  }
  RETURN_IF_ERROR(arrivals.Send());
  // The statistics lag behind a table that comes and goes like this one.
  RETURN_IF_ERROR(sql.Do("SET LOCAL enable_seqscan = off"));
  return departures.Send();
}

Status RestartResidents(Sql& sql, const Model& model, const std::vector<std::string>& kept) {
  RETURN_IF_ERROR(
      sql.Do(fmt::format("DELETE FROM {} WHERE table_name <> ALL ($1)", sql.Own("resident")),
             {ArrayLiteral({kept.begin(), kept.end()})}));
  for (const Table& table : model.tables) {
    if (!table.HeadsFamily()) continue;
    RETURN_IF_ERROR(
        sql.Do(Inserting(sql, fmt::format("(SELECT $1::text AS head, key FROM ({}) parked) v",
                                          ParkedFamilies(sql, model, table))),
               {table.name}));
  }
  return OkStatus();
}

StatusOr<std::vector<std::string>> ReadResidents(Sql& sql, const Table& head, std::string& after) {
  ASSIGN_OR_RETURN(
      std::vector<Row> rows,
      sql.Rows(fmt::format("SELECT row_key, name FROM {} WHERE table_name = $1 AND name > $2 "
                           "ORDER BY name LIMIT {}",
                           sql.Own("resident"), kKeysAtOnce),
               {head.name, after}));
  std::vector<std::string> keys;
  keys.reserve(rows.size());
  for (Row& row : rows) keys.push_back(std::move(row[0]).value_or(""));
  if (!rows.empty()) after = rows.back()[1].value_or("");
  return keys;
}

StatusOr<TextSet> ReadResidentsAmong(Sql& sql, const Table& head, const std::vector<Value>& keys) {
  return ReadKeys(
      sql,
      fmt::format("SELECT key FROM unnest($2::text[]) key JOIN {} ON table_name = $1 AND name = {}",
                  sql.Own("resident"), kName),
      {head.name, ArrayLiteral(keys)});
}

StatusOr<TextSet> ReadParkedFamilies(Sql& sql, const Model& model, const Table& head,
                                     const std::vector<Value>& keys) {
  return ReadKeys(
      sql,
      fmt::format("SELECT DISTINCT key FROM ({}) parked WHERE key IN (SELECT unnest($1::text[]))",
                  ParkedFamilies(sql, model, head)),
      {ArrayLiteral(keys)});
}

}  // namespace cellsync
