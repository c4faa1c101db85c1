#include "connectors/postgres/lease.h"

#include "connectors/postgres/own_tables.h"
#include "core/sql/syntax.h"

namespace cellsync {
namespace {

// Each change is one message, so a process that freezes leaves no lock behind. A crash may lose it:
// that costs one takeover at most.
constexpr std::string_view kQuickly =
    "SET LOCAL transaction_isolation = 'read committed'; SET LOCAL synchronous_commit = off; ";

int64_t Signed(uint64_t holder) { return static_cast<int64_t>(holder); }

// Format 1 lacks it.
StatusOr<bool> HasTable(Sql& sql) {
  ASSIGN_OR_RETURN(const auto found, sql.Glance(fmt::format("SELECT to_regclass({})",
                                                            QuoteLiteral(sql.Own("lease")))));
  return found.at(0)[0].has_value();
}

StatusOr<Lease> ReadAfter(Sql& sql, const std::string& statements) {
  ASSIGN_OR_RETURN(const auto rows, sql.Glance(statements + "SELECT holder, beats, daemon FROM " +
                                               sql.Own("lease")));
  if (rows.empty()) return Unsafe("cellsync's `lease` table is empty; restore it from a backup");
  return Lease{.holder = static_cast<uint64_t>(IntegerOf(rows[0][0])),
               .beats = IntegerOf(rows[0][1]),
               .daemon = rows[0][2].value_or("")};
}

}  // namespace

StatusOr<Lease> ReadLease(Sql& sql) {
  auto lease = ReadAfter(sql, "");
  if (!IsUnsafe(lease.status())) return lease;
  sql.Disconnect();
  ASSIGN_OR_RETURN(const bool has_table, HasTable(sql));
  return has_table ? lease : Lease();
}

StatusOr<bool> TakeLease(Sql& sql, const Lease& seen, const Lease& own) {
  ASSIGN_OR_RETURN(const bool has_table, HasTable(sql));
  if (!has_table) {
    RETURN_IF_ERROR(BeginWriting(sql).status());
    RETURN_IF_ERROR(sql.Commit());
  }
  ASSIGN_OR_RETURN(
      const Lease now,
      ReadAfter(
          sql, fmt::format("{}UPDATE {} SET holder = {}, daemon = {}, beat_at = clock_timestamp() "
                           "WHERE holder = {} AND beats = {}; ",
                           kQuickly, sql.Own("lease"), Signed(own.holder), QuoteLiteral(own.daemon),
                           Signed(seen.holder), seen.beats)));
  return now.holder == own.holder;
}

StatusOr<Lease> RenewLease(Sql& sql, uint64_t holder, bool gives_up) {
  return ReadAfter(sql,
                   fmt::format("{}UPDATE {} SET {} WHERE holder = {}; ", kQuickly, sql.Own("lease"),
                               gives_up ? "holder = 0, daemon = ''"
                                        : "beats = beats + 1, beat_at = clock_timestamp()",
                               Signed(holder)));
}

StatusOr<Value> ReadActiveDaemon(Sql& sql, absl::Duration silence) {
  ASSIGN_OR_RETURN(const bool has_table, HasTable(sql));
  if (!has_table) return Value();
  return sql.One(fmt::format("SELECT daemon FROM {} WHERE daemon <> '' AND beat_at > "
                             "clock_timestamp() - $1::bigint * interval '1ms'",
                             sql.Own("lease")),
                 {std::to_string(absl::ToInt64Milliseconds(silence))});
}

}  // namespace cellsync
