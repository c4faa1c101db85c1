#include "connectors/postgres/parking.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "connectors/postgres/statements.h"
#include "core/journal/omitted.h"
#include "core/model/row_keys.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

// Past this many, rows that were refused a moment ago are left to the daemon's own retries.
constexpr size_t kMostRetriedAtOnce = 2000;
constexpr std::string_view kWaits = "it waits for another parked row";

// Goes through `count` items in runs, which halve while `attempt` says false and double while it
// says true. So one bad item in many costs few attempts, and all bad cost one each.
Status InRuns(size_t count,
              const std::function<StatusOr<bool>(size_t first, size_t length)>& attempt) {
  for (size_t first = 0, length = count; first < count;) {
    length = std::min(length, count - first);
    ASSIGN_OR_RETURN(const bool taken, attempt(first, length));
    if (taken || length == 1) first += length;
    length = taken ? 2 * length : std::max<size_t>(length / 2, 1);
  }
  return OkStatus();
}

bool IsReference(const Model& model, const Table& table, size_t column) {
  return std::ranges::any_of(table.foreign_keys, [&](size_t key) {
    return std::ranges::count(model.foreign_keys[key].columns, column) > 0;
  });
}

// What the table's row should become, given what it is now. A refusal if someone else changed it.
StatusOr<PackedRow> Target(const Model& model, const Table& table, const ParkedRow& parked,
                           const PackedRow& current) {
  const Status conflict = Refused("something other than cellsync has changed the row");
  if (!current)
    return parked.stored && parked.wanted ? conflict : StatusOr<PackedRow>(parked.wanted);
  ValueViews row = current.Views();
  for (size_t column = 0; column < row.size(); ++column) {
    const auto is = [&](const PackedRow& state) {
      return state && SameValue(table.columns[column].type, state[column], row[column]);
    };
    if (parked.stored && parked.wanted && parked.stored[column] == parked.wanted[column]) continue;
    if (is(parked.wanted) || table.columns[column].stored_name.empty()) continue;
    // Foreign keys' actions still reach a row whose delete is parked.
    if (!parked.wanted && IsReference(model, table, column)) continue;
    if (!is(parked.stored)) return conflict;
    if (parked.wanted) row[column] = parked.wanted[column];
  }
  return parked.wanted ? PackedRow(row) : PackedRow();
}

}  // namespace

bool MayBeOfRow(const Sql& sql, const Status& status, bool keeps_failing) {
  if (absl::IsUnavailable(status)) return keeps_failing && sql.LastFailure().has_context;
  return IsRefusal(status) || IsUnsafe(status);
}

StatusOr<bool> Parking::LoadFor(const std::vector<RowWrite>& writes) {
  ASSIGN_OR_RETURN(ParkedRows written, ReadParkedAmong(sql_, model_, writes));
  RETURN_IF_ERROR(Hold(std::move(written)));
  std::vector<Resource> removed;
  for (const RowWrite& write : writes) {
    if (write.structural) std::ranges::move(RemovedBy(write), std::back_inserter(removed));
  }
  RETURN_IF_ERROR(HoldReferrers(std::move(removed)));
  return !parked_.empty();
}

// With each row come those that it may have to wait for.
Status Parking::Hold(ParkedRows rows) {
  while (!rows.empty()) {
    std::vector<Resource> removed;
    for (auto& [key, row] : rows) {
      if (!seen_ids_.insert(row.id).second) continue;
      NoteParents(key, row);
      for (Resource& parent :
           RemovedBy({.table = key.first, .key = "", .before = row.stored, .after = row.wanted})) {
        if (searched_.insert(parent).second) removed.push_back(std::move(parent));
      }
      parked_.emplace(key, std::move(row));
    }
    ASSIGN_OR_RETURN(rows, ReadParkedReferrers(sql_, model_, removed));
  }
  return OkStatus();
}

Status Parking::HoldReferrers(std::vector<Resource> parents) {
  ASSIGN_OR_RETURN(ParkedRows rows, ReadParkedReferrers(sql_, model_, parents));
  return Hold(std::move(rows));
}

void Parking::NoteParents(const ParkedKey& key, const ParkedRow& row) {
  for (Resource& parent : ParentsOf(model_, key.first, row.stored))
    referrers_[std::move(parent)].insert(key);
}

std::vector<Resource> Parking::RemovedBy(const RowWrite& write) const {
  std::vector<Resource> removed;
  for (const size_t id : model_.tables[write.table].referred_by) {
    const ForeignKey& key = model_.foreign_keys[id];
    if (!write.before || !Touches(write.before, write.after, key.parent_columns)) continue;
    const Value referent = Referent(model_, key, write.before);
    if (referent && std::ranges::count(removed, ParentResource(key, *referent)) == 0)
      removed.push_back(ParentResource(key, *referent));
  }
  return removed;
}

// The table still has a parked row as it was. Removing what that refers to would cascade to a row
// that ought to stay, also by way of rows whose delete is parked.
bool Parking::WouldCascadeToParked(const RowWrite& write) const {
  if (referrers_.empty()) return false;
  std::set<ParkedKey> seen;
  for (std::vector<Resource> removed = RemovedBy(write); !removed.empty();) {
    const auto children = referrers_.find(removed.back());
    removed.pop_back();
    if (children == referrers_.end()) continue;
    for (const ParkedKey& key : children->second) {
      const auto child = parked_.find(key);
      const bool is_itself = key.first == write.table && key.second == write.key;
      if (child == parked_.end() || is_itself || !seen.insert(key).second) continue;
      if (child->second.wanted) return true;
      std::ranges::move(RemovedBy({.table = key.first, .key = "", .before = child->second.stored}),
                        std::back_inserter(removed));
    }
  }
  return false;
}

bool Parking::MustWait(Group group) const {
  return std::ranges::any_of(group, [&](const RowWrite& write) {
    return parked_.contains({write.table, write.key}) || WouldCascadeToParked(write);
  });
}

size_t Parking::NewlyParked() const {
  return std::ranges::count_if(parked_, [](const auto& item) { return item.second.id == 0; });
}

Status Parking::Park(Group group, std::string_view message) {
  for (const RowWrite& write : group) {
    const auto [place, added] = parked_.try_emplace({write.table, write.key});
    ParkedRow& row = place->second;
    if (added) {
      row = {.stored = write.before, .message = std::string(message)};
      if (write.partial) {
        const Table& table = model_.tables[write.table];
        ASSIGN_OR_RETURN(const PackedRow current, ReadRow(sql_, table, write.key));
        row.stored = Filled(row.stored, current ? current : PackedRow(Row(table.columns.size())));
      }
      row.wanted = row.stored;
      NoteParents(place->first, row);
    }
    row.wanted = write.partial ? Filled(write.after, row.wanted) : write.after;
    row.unsaved = true;
  }
  return OkStatus();
}

Status Parking::Attempt(const std::function<Status()>& writes) {
  RETURN_IF_ERROR(sql_.Do("SAVEPOINT attempt"));
  Status status = writes();
  if (status.ok()) return sql_.Do("RELEASE attempt");
  if (MayBeOfRow(sql_, status, true))
    RETURN_IF_ERROR(sql_.Do("ROLLBACK TO attempt; RELEASE attempt"));
  return status;
}

// An error is a refusal, whatever its SQLSTATE, if the statement runs without the rows.
Status Parking::AttemptStatement(const Statement& statement,
                                 std::span<const RowWrite* const> rows) {
  const Table& table = model_.tables[statement.table];
  Status status = Attempt([&] { return RunStatement(sql_, table, statement, rows); });
  if (IsRefusal(status) || !MayBeOfRow(sql_, status, keeps_failing_)) return status;
  const std::string message = sql_.LastFailure().message;
  return Attempt([&] { return RunOnNoRows(sql_, table, statement); }).ok() ? Refused("{}", message)
                                                                           : status;
}

Status Parking::Write(const std::vector<Statement>& statements,
                      const std::vector<RowWrite>& writes) {
  const auto group_of = [&](const RowWrite* root) {
    const size_t first = root - writes.data();
    return Group(writes).subspan(first, GroupEnd(writes, first) - first);
  };
  for (const Statement& statement : statements) {
    std::vector<const RowWrite*> free;
    for (const RowWrite* root : statement.rows) {
      if (MustWait(group_of(root))) {
        RETURN_IF_ERROR(Park(group_of(root), kWaits));
      } else {
        free.push_back(root);
      }
    }
    const size_t parked_before = parked_.size();
    RETURN_IF_ERROR(InRuns(free.size(), [&](size_t first, size_t length) -> StatusOr<bool> {
      const auto rows = std::span(free).subspan(first, length);
      const bool waits =
          parked_.size() > parked_before &&
          std::ranges::any_of(rows, [&](const RowWrite* root) { return MustWait(group_of(root)); });
      const Status status = waits ? Refused("{}", kWaits) : AttemptStatement(statement, rows);
      if (!status.ok() && !IsRefusal(status)) return status;
      if (!status.ok() && length == 1) RETURN_IF_ERROR(Park(group_of(rows[0]), Message(status)));
      return status.ok();
    }));
  }
  return OkStatus();
}

Status Parking::RetryWritten() {
  const bool takes_new_ones = NewlyParked() <= kMostRetriedAtOnce;
  std::vector<ParkedKey> keys;
  for (const auto& [key, row] : parked_) {
    if (row.unsaved && (row.id != 0 || takes_new_ones)) keys.push_back(key);
  }
  return RetryKeys(std::move(keys), false);
}

Status Parking::Retry(ParkedRows chosen, bool overwrite) {
  std::vector<ParkedKey> keys;
  for (const auto& [key, row] : chosen) keys.push_back(key);
  RETURN_IF_ERROR(Hold(std::move(chosen)));
  return RetryKeys(std::move(keys), overwrite);
}

Status Parking::RetryKeys(std::vector<ParkedKey> chosen, bool overwrite) {
  for (bool widened = overwrite;;) {
    std::vector<ParkedKey> left;
    RETURN_IF_ERROR(InRuns(chosen.size(), [&](size_t first, size_t length) -> StatusOr<bool> {
      ASSIGN_OR_RETURN(const bool taken,
                       RetryTogether(std::span(chosen).subspan(first, length), overwrite));
      if (!taken && length == 1) left.push_back(chosen[first]);
      return taken;
    }));
    // A pass starts with all of them together, which is the only way in for rows that refer to each
    // other under deferred constraints.
    if (left.size() == chosen.size()) return OkStatus();
    // Those that failed may have come before what they wait for.
    chosen.assign(left.rbegin(), left.rend());
    if (std::exchange(widened, true)) continue;
    ASSIGN_OR_RETURN(ParkedRows others, ReadLongestWaiting(sql_, model_));
    RETURN_IF_ERROR(Hold(std::move(others)));
    for (const auto& [key, row] : parked_) {
      if (!row.unsaved && chosen.size() < left.size() + kMostRetriedAtOnce) chosen.push_back(key);
    }
  }
}

// Whatever goes wrong with a row that is parked already, it can stay so.
StatusOr<bool> Parking::RetryTogether(std::span<const ParkedKey> keys, bool overwrite) {
  std::string message;
  bool stays = false;
  const Status status = Attempt([&] {
    Status offered = sql_.Do("SET CONSTRAINTS ALL DEFERRED");
    for (size_t i = 0; offered.ok() && i < keys.size(); ++i) offered = Offer(keys[i], overwrite);
    if (offered.ok()) offered = sql_.Do("SET CONSTRAINTS ALL IMMEDIATE");
    stays = MayBeOfRow(sql_, offered, true);
    message = IsRefusal(offered) ? std::string(Message(offered)) : sql_.LastFailure().message;
    return offered;
  });
  if (!status.ok() && !stays) return status;
  if (!status.ok() && keys.size() > 1) return false;
  for (const ParkedKey& key : keys) {
    ParkedRow& row = parked_.at(key);
    if (status.ok()) {
      released_.push_back(row.id);
      parked_.erase(key);
    } else {
      row.message = message;
      row.unsaved = true;
    }
  }
  return status.ok();
}

Status Parking::Offer(const ParkedKey& key, bool overwrite) {
  const Table& table = model_.tables[key.first];
  const ParkedRow& parked = parked_.at(key);
  RowWrite write{.table = table.id, .key = key.second, .after = parked.wanted};
  ASSIGN_OR_RETURN(write.before, ReadRow(sql_, table, key.second));
  if (!overwrite) {
    ASSIGN_OR_RETURN(write.after, Target(model_, table, parked, write.before));
  }
  if (!write.before && !write.after) return OkStatus();
  const Statement statement = StatementFor(write);
  if (statement.verb == Statement::Verb::kUpdate && statement.columns.empty()) return OkStatus();
  if (WouldCascadeToParked(write)) return Refused("{}", kWaits);
  return RunStatement(sql_, table, statement, statement.rows);
}

}  // namespace cellsync
