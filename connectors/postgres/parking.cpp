#include "connectors/postgres/parking.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "connectors/postgres/statements.h"
#include "core/model/row_keys.h"
#include "core/redis/row_format.h"
#include "core/values/array.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

constexpr size_t kRetriedWithOthers = 500;
constexpr std::string_view kWaits = "it waits for another parked row";

StatusOr<PackedRow> RowFromJson(const Table& table, const Value& json) {
  if (!json) return PackedRow();
  Row row(table.columns.size());
  RETURN_IF_ERROR(ReadRowJson(table, *json, row));
  return PackedRow(row);
}

// A write and those that PostgreSQL makes for it.
std::span<const RowWrite> GroupOf(const RowWrite* root, const RowWrite* end) {
  return {root, std::find_if(root + 1, end, [](const RowWrite& write) { return !write.cascaded; })};
}

// What the table's row should become, given what it is now. A refusal if someone else changed it.
StatusOr<PackedRow> Target(const Table& table, const ParkedRow& parked, const PackedRow& current) {
  const Status conflict =
      absl::OutOfRangeError("something other than cellsync has changed the row");
  if (!current)
    return parked.stored && parked.wanted ? conflict : StatusOr<PackedRow>(parked.wanted);
  ValueViews row = current.Views();
  for (size_t column = 0; column < row.size(); ++column) {
    const auto is = [&](const PackedRow& state) {
      return state && SameValue(table.columns[column].type, state[column], row[column]);
    };
    if (parked.stored && parked.wanted && parked.stored[column] == parked.wanted[column]) continue;
    if (is(parked.wanted) || table.columns[column].stored_name.empty()) continue;
    if (!is(parked.stored)) return conflict;
    if (parked.wanted) row[column] = parked.wanted[column];
  }
  return parked.wanted ? PackedRow(row) : PackedRow();
}

}  // namespace

StatusOr<ParkedRows> ReadParked(Sql& sql, const Model& model) {
  ASSIGN_OR_RETURN(const auto rows,
                   sql.Rows("SELECT id, table_name, row_key, stored, wanted, message FROM " +
                            sql.Own("parked")));
  ParkedRows parked;
  for (const Row& row : rows) {
    const Table* table = model.FindTable(row[1].value_or(""));
    if (table == nullptr)
      return Unsafe("a row is parked for {}, which is not cached", row[1].value_or(""));
    ParkedRow& added = parked[{table->id, row[2].value_or("")}];
    added = {.id = IntegerOf(row[0]), .message = row[5].value_or("")};
    ASSIGN_OR_RETURN(added.stored, RowFromJson(*table, row[3]));
    ASSIGN_OR_RETURN(added.wanted, RowFromJson(*table, row[4]));
  }
  return parked;
}

StatusOr<int64_t> CountParked(Sql& sql) {
  ASSIGN_OR_RETURN(const Value count, sql.One("SELECT count(*) FROM " + sql.Own("parked")));
  return IntegerOf(count);
}

Parking::Parking(Sql& sql, const Model& model, ParkedRows parked)
    : sql_(sql), model_(model), parked_(std::move(parked)) {
  for (const auto& [key, row] : parked_) Pin(key.first, row, 1);
}

void Parking::Pin(size_t table, const ParkedRow& row, int count) {
  if (!row.stored || !row.wanted) return;
  for (const size_t id : model_.tables[table].foreign_keys) {
    const ForeignKey& key = model_.foreign_keys[id];
    if (const auto parent = Reference(model_, key, row.stored))
      pinned_[{key.parent, key.parent_unique, *parent}] += count;
  }
}

bool Parking::RemovesPinned(const RowWrite& write) const {
  return write.before &&
         std::ranges::any_of(model_.tables[write.table].referred_by, [&](size_t id) {
           const ForeignKey& key = model_.foreign_keys[id];
           if (!Touches(write.before, write.after, key.parent_columns)) return false;
           const auto found = pinned_.find(
               {key.parent, key.parent_unique, Referent(model_, key, write.before).value_or("")});
           return found != pinned_.end() && found->second > 0;
         });
}

void Parking::Park(std::span<const RowWrite> group, std::string_view message) {
  for (const RowWrite& write : group) {
    ParkedRow& row =
        parked_
            .try_emplace({write.table, write.key},
                         ParkedRow{.stored = write.before, .message = std::string(message)})
            .first->second;
    Pin(write.table, row, -1);
    row.wanted = write.after;
    row.unsaved = true;
    Pin(write.table, row, 1);
  }
}

Status Parking::Attempt(const std::function<Status()>& writes) {
  RETURN_IF_ERROR(sql_.Do("SAVEPOINT attempt"));
  Status status = writes();
  if (status.ok()) return sql_.Do("RELEASE attempt");
  if (IsRefusal(status)) RETURN_IF_ERROR(sql_.Do("ROLLBACK TO attempt; RELEASE attempt"));
  return status;
}

Status Parking::Write(const std::vector<RowWrite>& writes) {
  const RowWrite* end = writes.data() + writes.size();
  for (const Statement& statement : Schedule(model_, writes))
    RETURN_IF_ERROR(WriteSome(statement, statement.rows, end));
  return OkStatus();
}

// Halves the rows until it has the ones that are refused.
Status Parking::WriteSome(const Statement& statement, std::span<const RowWrite* const> rows,
                          const RowWrite* end) {
  std::vector<const RowWrite*> free;
  for (const RowWrite* root : rows) {
    const auto group = GroupOf(root, end);
    const bool waits = std::ranges::any_of(group, [&](const RowWrite& write) {
      return parked_.contains({write.table, write.key}) || RemovesPinned(write);
    });
    if (waits) {
      Park(group, kWaits);
    } else {
      free.push_back(root);
    }
  }
  if (free.empty()) return OkStatus();
  Status status =
      Attempt([&] { return RunStatement(sql_, model_.tables[statement.table], statement, free); });
  if (!IsRefusal(status)) return status;
  if (free.size() == 1) {
    Park(GroupOf(free[0], end), Message(status));
    return OkStatus();
  }
  RETURN_IF_ERROR(WriteSome(statement, std::span(free).first(free.size() / 2), end));
  return WriteSome(statement, std::span(free).subspan(free.size() / 2), end);
}

std::vector<ParkedRows::key_type> Parking::Touched() const {
  std::vector<ParkedRows::key_type> keys;
  for (const auto& [key, row] : parked_) {
    if (row.unsaved) keys.push_back(key);
  }
  return keys;
}

Status Parking::Offer(const ParkedRows::key_type& key, bool overwrite) {
  const Table& table = model_.tables[key.first];
  const ParkedRow& parked = parked_.at(key);
  RowWrite write{.table = table.id, .key = key.second, .after = parked.wanted};
  ASSIGN_OR_RETURN(
      write.before,
      ReadRow(sql_, table, KeyColumns(table, key.second).value_or(Row(table.columns.size()))));
  if (!overwrite) {
    ASSIGN_OR_RETURN(write.after, Target(table, parked, write.before));
  }
  if (!write.before && !write.after) return OkStatus();
  const Statement statement = StatementFor(write);
  if (statement.verb == Statement::Verb::kUpdate && statement.columns.empty()) return OkStatus();
  if (RemovesPinned(write)) return absl::OutOfRangeError(std::string(kWaits));
  // A row that PostgreSQL cascades to may itself be what a parked row refers to.
  if (!write.after && !table.referred_by.empty()) {
    for (const auto& [other, row] : parked_) {
      if (other == key || row.wanted || !row.stored) continue;
      if (RemovesPinned({.table = other.first, .key = other.second, .before = row.stored}))
        return absl::OutOfRangeError(std::string(kWaits));
    }
  }
  return RunStatement(sql_, table, statement, statement.rows);
}

StatusOr<bool> Parking::RetryTogether(std::span<const ParkedRows::key_type> keys, bool overwrite) {
  const Status status = Attempt([&] {
    RETURN_IF_ERROR(sql_.Do("SET CONSTRAINTS ALL DEFERRED"));
    for (const auto& key : keys) RETURN_IF_ERROR(Offer(key, overwrite));
    return sql_.Do("SET CONSTRAINTS ALL IMMEDIATE");
  });
  if (!status.ok() && !IsRefusal(status)) return status;
  for (const auto& key : keys) {
    ParkedRow& row = parked_.at(key);
    row.unsaved = true;
    if (!status.ok() && keys.size() == 1) row.message = Message(status);
    if (!status.ok()) continue;
    Pin(key.first, row, -1);
    released_.emplace_back(std::to_string(row.id));
    parked_.erase(key);
  }
  return status.ok();
}

Status Parking::Retry(std::vector<ParkedRows::key_type> chosen, bool overwrite) {
  for (bool widened = overwrite;;) {
    std::vector<ParkedRows::key_type> left;
    for (const auto& key : chosen) {
      ASSIGN_OR_RETURN(const bool taken, RetryTogether({&key, 1}, overwrite));
      if (!taken) left.push_back(key);
    }
    // Rows that refer to each other under deferred constraints can only go in together.
    if (left.size() == chosen.size())
      return left.size() > 1 ? RetryTogether(left, overwrite).status() : OkStatus();
    // Those that failed may have come before what they wait for.
    chosen.assign(left.rbegin(), left.rend());
    if (std::exchange(widened, true)) continue;
    for (const auto& [key, row] : parked_) {
      if (!row.unsaved && chosen.size() < left.size() + kRetriedWithOthers) chosen.push_back(key);
    }
  }
}

Status Parking::Save() {
  if (parked_.size() > kMaxParked) {
    return Unavailable(
        "more than {} rows would be parked, such as for: {}; see `cellsync parked list`",
        kMaxParked, parked_.begin()->second.message);
  }
  RETURN_IF_ERROR(
      sql_.Do(fmt::format("DELETE FROM {} WHERE id = ANY ($1::bigint[])", sql_.Own("parked")),
              {ArrayLiteral(released_)}));
  const std::string insert = fmt::format(
      "INSERT INTO {} (table_name, row_key, stored, wanted, message) VALUES ($1, $2, nullif($3, "
      "'')::jsonb, nullif($4, '')::jsonb, $5)",
      sql_.Own("parked"));
  const std::string update = fmt::format(
      "UPDATE {} SET wanted = nullif($2, '')::jsonb, message = $3, tried_at = clock_timestamp() "
      "WHERE id = $1",
      sql_.Own("parked"));
  for (const auto& [key, row] : parked_) {
    if (!row.unsaved) continue;
    const Table& table = model_.tables[key.first];
    const auto json = [&](const PackedRow& state) { return state ? RowJson(table, state) : ""; };
    RETURN_IF_ERROR(row.id == 0
                        ? sql_.Do(insert, {table.name, key.second, json(row.stored),
                                           json(row.wanted), row.message})
                        : sql_.Do(update, {std::to_string(row.id), json(row.wanted), row.message}));
  }
  return OkStatus();
}

}  // namespace cellsync
