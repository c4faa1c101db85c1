#include "connectors/postgres/parked_rows.h"

#include <zlib.h>

#include "connectors/postgres/batch.h"
#include "core/keyspace/row_format.h"
#include "core/model/row_keys.h"
#include "core/values/array.h"

namespace cellsync {
namespace {

constexpr std::string_view kParkedColumns = "id, table_name, row_key, stored, wanted, message";
constexpr std::string_view kMatches = "$1 IN ('', table_name) AND $2 IN ('', row_key)";
constexpr size_t kParkedPageRows = 1000;
constexpr size_t kParkedKeysAtOnce = 5000;
// Up to this many, listing the parked keys is cheaper than looking up those of a flush.
constexpr size_t kFewParked = 50;

enum ParkedField : uint8_t { kParkedId, kTable, kKey, kStored, kWanted, kMessage };

Status ReadInto(Sql& sql, const Model& model, const std::string& query,
                const Sql::Parameters& parameters, ParkedRows& parked) {
  ASSIGN_OR_RETURN(const auto rows, sql.Rows(query, parameters));
  for (const Row& row : rows) {
    const Table* table = model.FindTable(row[kTable].value_or(""));
    if (model.held_up.contains(row[kTable].value_or(""))) continue;
    if (table == nullptr)
      return Unsafe("a row is parked for {}, which is not cached", row[kTable].value_or(""));
    ParkedRow& added = parked[{table->id, row[kKey].value_or("")}];
    added = {.id = IntegerOf(row[kParkedId]), .message = row[kMessage].value_or("")};
    ASSIGN_OR_RETURN(added.stored, ParkedState(*table, row[kStored]));
    ASSIGN_OR_RETURN(added.wanted, ParkedState(*table, row[kWanted]));
  }
  return OkStatus();
}

StatusOr<ParkedRows> ReadFirst(Sql& sql, const Model& model, std::string_view condition,
                               std::string_view order, const Sql::Parameters& parameters = {}) {
  const Page page{.columns = kParkedColumns,
                  .from = fmt::format("{} WHERE {}", sql.Own("parked"), condition),
                  .order = order,
                  .bytes = "octet_length(concat(stored, wanted))",
                  .most_rows = kParkedPageRows};
  ParkedRows parked;
  RETURN_IF_ERROR(ReadInto(sql, model, page.Query(), parameters, parked));
  return parked;
}

// The `parents` column holds these. They only narrow a search, so two may be equal.
std::string Checksums(const Model& model, std::span<const Resource> parents) {
  ArrayLiteralBuilder checksums;
  for (const auto& [table, unique, value] : parents) {
    const std::string name = model.tables[table].name + ":" + value;
    checksums.Add(
        std::to_string(crc32_z(0, reinterpret_cast<const Bytef*>(name.data()), name.size())));
  }
  return std::move(checksums).Finish();
}

// They are NULL after an upgrade or a `migrate`.
Status FillInParents(Sql& sql, const Model& model) {
  for (;;) {
    ASSIGN_OR_RETURN(const ParkedRows rows, ReadFirst(sql, model, "parents IS NULL", "id"));
    if (rows.empty()) return OkStatus();
    Batch<2> batch(
        sql, fmt::format("UPDATE {} p SET parents = v.parents::bigint[] FROM unnest($1::bigint[], "
                         "$2::text[]) v(id, parents) WHERE p.id = v.id",
                         sql.Own("parked")));
    for (const auto& [key, row] : rows)
      RETURN_IF_ERROR(batch.Add(
          {std::to_string(row.id), Checksums(model, ParentsOf(model, key.first, row.stored))}));
    RETURN_IF_ERROR(batch.Send());
  }
}

}  // namespace

StatusOr<PackedRow> ParkedState(const Table& table, const Value& json) {
  if (!json) return PackedRow();
  Row row(table.columns.size());
  RETURN_IF_ERROR(ReadRowJson(table, *json, row));
  return PackedRow(row);
}

StatusOr<int64_t> CountParked(Sql& sql) { return CountParkedMatching(sql, {}); }

StatusOr<int64_t> CountParkedMatching(Sql& sql, const ParkedFilter& filter) {
  ASSIGN_OR_RETURN(const Value count, sql.One(fmt::format("SELECT count(*) FROM {} WHERE {}",
                                                          sql.Own("parked"), kMatches),
                                              {filter.table, filter.key}));
  return IntegerOf(count);
}

Status DeleteParked(Sql& sql, const ParkedFilter& filter) {
  return sql.Do(fmt::format("DELETE FROM {} WHERE {}", sql.Own("parked"), kMatches),
                {filter.table, filter.key});
}

StatusOr<ParkedRows> ReadParkedPage(Sql& sql, const Model& model, const ParkedFilter& filter,
                                    int64_t& after_id) {
  ASSIGN_OR_RETURN(ParkedRows rows,
                   ReadFirst(sql, model, fmt::format("{} AND id > $3", kMatches), "id",
                             {filter.table, filter.key, std::to_string(after_id)}));
  for (const auto& [key, row] : rows) after_id = std::max(after_id, row.id);
  return rows;
}

StatusOr<ParkedRows> ReadLongestWaiting(Sql& sql, const Model& model) {
  ArrayLiteralBuilder held_up;
  for (const auto& [table, problem] : model.held_up) held_up.Add(table);
  return ReadFirst(sql, model, "table_name <> ALL ($1)", "tried_at, id",
                   {std::move(held_up).Finish()});
}

StatusOr<ParkedRows> ReadParkedAmong(Sql& sql, const Model& model,
                                     const std::vector<RowWrite>& writes) {
  ASSIGN_OR_RETURN(const auto some,
                   sql.Rows(fmt::format("SELECT row_key FROM {} ORDER BY id LIMIT {}",
                                        sql.Own("parked"), kFewParked + 1)));
  ParkedRows parked;
  if (some.empty()) return parked;
  TextSet few;
  for (const Row& row : some) few.insert(row[0].value_or(""));
  const std::string query = fmt::format(
      "SELECT {} FROM unnest($1::text[], $2::text[]) wanted_keys(table_name, row_key) JOIN {} "
      "USING (table_name, row_key)",
      kParkedColumns, sql.Own("parked"));
  for (auto next = writes.begin(); next != writes.end();) {
    std::vector<Value> tables;
    std::vector<Value> keys;
    for (; next != writes.end() && keys.size() < kParkedKeysAtOnce; ++next) {
      if (next->previous || (some.size() <= kFewParked && !few.contains(next->key))) continue;
      tables.emplace_back(model.tables[next->table].name);
      keys.emplace_back(next->key);
    }
    if (!keys.empty())
      RETURN_IF_ERROR(
          ReadInto(sql, model, query, {ArrayLiteral(tables), ArrayLiteral(keys)}, parked));
  }
  return parked;
}

StatusOr<ParkedRows> ReadParkedReferrers(Sql& sql, const Model& model,
                                         const std::vector<Resource>& parents) {
  ParkedRows parked;
  if (parents.empty()) return parked;
  ASSIGN_OR_RETURN(const Value any,
                   sql.One(fmt::format("SELECT min(id) FROM {}", sql.Own("parked"))));
  if (!any) return parked;
  RETURN_IF_ERROR(FillInParents(sql, model));
  const std::string query =
      fmt::format("SELECT {} FROM unnest($1::bigint[]) parent JOIN {} ON parents @> ARRAY[parent]",
                  kParkedColumns, sql.Own("parked"));
  for (size_t first = 0; first < parents.size(); first += kParkedKeysAtOnce) {
    const auto some =
        std::span(parents).subspan(first, std::min(kParkedKeysAtOnce, parents.size() - first));
    RETURN_IF_ERROR(ReadInto(sql, model, query, {Checksums(model, some)}, parked));
  }
  return parked;
}

std::vector<Resource> ParentsOf(const Model& model, size_t table, const PackedRow& row) {
  std::vector<Resource> parents;
  for (const size_t id : model.tables[table].foreign_keys) {
    const ForeignKey& key = model.foreign_keys[id];
    if (const Value reference = row ? Reference(model, key, row) : std::nullopt)
      parents.push_back(ParentResource(key, *reference));
  }
  return parents;
}

Status ForgetParents(Sql& sql) {
  return sql.Do(fmt::format("UPDATE {} SET parents = NULL", sql.Own("parked")));
}

Status SaveParked(Sql& sql, const Model& model, const ParkedRows& rows,
                  const std::vector<int64_t>& released) {
  const std::string parked = sql.Own("parked");
  Batch<1> deletes(sql, fmt::format("DELETE FROM {} WHERE id = ANY ($1::bigint[])", parked));
  Batch<6> inserts(sql, fmt::format(R"(
    INSERT INTO {} (table_name, row_key, stored, wanted, message, parents)
    SELECT table_name, row_key, stored, wanted, message, parents::bigint[]
    FROM unnest($1::text[], $2::text[], $3::json[], $4::json[], $5::text[], $6::text[]) v(table_name, row_key, stored, wanted, message, parents))",
                                    parked));
  Batch<3> updates(sql, fmt::format(R"(
    UPDATE {} p SET wanted = v.wanted, message = v.message, tried_at = clock_timestamp()
    FROM unnest($1::bigint[], $2::json[], $3::text[]) v(id, wanted, message) WHERE p.id = v.id)",
                                    parked));
  for (const int64_t id : released) RETURN_IF_ERROR(deletes.Add({std::to_string(id)}));
  for (const auto& [key, row] : rows) {
    if (!row.unsaved) continue;
    const Table& table = model.tables[key.first];
    const auto json = [&](const PackedRow& state) {
      return state ? Value(StoredRowJson(table, state)) : std::nullopt;
    };
    RETURN_IF_ERROR(
        row.id != 0
            ? updates.Add({std::to_string(row.id), json(row.wanted), row.message})
            : inserts.Add({table.name, key.second, json(row.stored), json(row.wanted), row.message,
                           Checksums(model, ParentsOf(model, key.first, row.stored))}));
  }
  RETURN_IF_ERROR(deletes.Send());
  RETURN_IF_ERROR(inserts.Send());
  return updates.Send();
}

Status DeleteAllParked(Sql& sql) { return sql.Do("DELETE FROM " + sql.Own("parked")); }

}  // namespace cellsync
