#include "core/plan/transaction.h"

#include <algorithm>
#include <map>
#include <span>

#include "core/model/row_keys.h"
#include "core/plan/row_rules.h"
#include "core/turns/hazards.h"
#include "core/values/sqlstate.h"

namespace cellsync {
namespace {

using FactKind = FactId::Kind;

Rejection TooManyRows() {
  return Reject(Code::kTooLarge, "the event changes more than {} rows", kMaxChangedRows);
}

Rejection Duplicate(const Table& table, const std::string& constraint, const std::string& value) {
  // PostgreSQL names the index of the row's partition.
  if (table.is_partitioned) return HandOver(table, constraint);
  return Reject(Code::kUnique, "{}: {} already has {}", table.name, Quoted(constraint),
                Quoted(AsField(value)))
      .Of(constraint);
}

// The unique value that `row`, one side of the change, gives up or takes at this time.
std::optional<std::string> ChangingValue(const Table& table, const Unique& unique,
                                         const Change& change, const PackedRow& row,
                                         bool deferred) {
  if (!row || unique.deferred != deferred || !Touches(change.before, change.after, unique.inputs))
    return std::nullopt;
  return UniqueValue(table, unique, row);
}

// A column that is declared with one dimension can hold more, if another session stores them.
Fault TestArraysAreFlat(const Table& table, const PackedRow& row) {
  for (const size_t column : table.arrays) {
    if (row[column].value_or("").starts_with("[["))
      return HandOver(table, table.columns[column].name);
  }
  return std::nullopt;
}

bool Forbids(Action action) { return action == Action::kNoAction || action == Action::kRestrict; }

Action ActionFor(const ForeignKey& key, const Change& parent) {
  return parent.after ? key.on_update : key.on_delete;
}

}  // namespace

PackedRow Transaction::Read(const FactRef& ref) {
  // The limit on their number is enough for small rows.
  constexpr size_t kSmallRow = 1024;
  PackedRow row = facts_.Get(ref);
  if (row.Bytes() > kSmallRow && large_rows_.insert(ref.Id()).second) bytes_ += row.Bytes();
  return row;
}

Fault Transaction::TestBytes() const {
  if (bytes_ <= kMaxTouchedBytes) return std::nullopt;
  return Reject(Code::kTooLarge, "the event reads and writes more than {} bytes of rows",
                kMaxTouchedBytes);
}

absl::InlinedVector<Transaction::Found, 1> Transaction::Find(const Table& table,
                                                             const Address& address) {
  absl::InlinedVector<Found, 1> found;
  // An op that finds its work done by an earlier event must not show before that one.
  facts_.RestOn(FactRef::At(table, address));
  if (!address.unique) {
    if (PackedRow row = Read(FactRef::At(table, address)))
      found.push_back({address.text, std::move(row)});
    return found;
  }
  const Unique& unique = table.uniques[*address.unique];
  std::set<std::string> candidates;
  if (Value owner = facts_.GetText(FactRef::At(table, address))) {
    candidates.insert(*std::move(owner));
  }
  // A deferred constraint learns of this event's changes only at its end.
  for (size_t i = first_change_; unique.deferred && i < ledger_.Changes().size(); ++i) {
    if (ledger_.Changes()[i].table == table.id) candidates.insert(ledger_.Changes()[i].key);
  }
  for (const std::string& key : candidates) {
    facts_.RestOn(FactRef::OfRow(table, key));
    PackedRow row = Read(FactRef::OfRow(table, key));
    if (row && (!unique.deferred || UniqueValue(table, unique, row) == address.text))
      found.push_back({key, std::move(row)});
  }
  return found;
}

Fault Transaction::Write(const Table& table, absl::FunctionRef<bool(size_t)> is_assigned,
                         std::string key, PackedRow before, PackedRow after) {
  if (!table.hazards.empty()) {
    if (Fault fault = TestChange(table, before, after, is_assigned, circumstances_)) return fault;
  }
  immediate_.clear();
  siblings_end_.reset();
  const size_t first_cascaded = ledger_.Changes().size() + 1;
  Fault fault = Apply({.table = table.id,
                       .key = std::move(key),
                       .before = std::move(before),
                       .after = std::move(after)});
  // Firing adds to the list, so a cascade goes one level at a time.
  for (size_t next = 0; !fault && next < immediate_.size(); ++next)
    fault = Fire(Trigger(immediate_[next]));
  if (first_cascaded >= ledger_.Changes().size()) return fault;
  Fault doubt = TestSecondReferences(first_cascaded);
  return doubt ? doubt : fault;
}

// PostgreSQL tests even the unchanged references of an updated row, if the same transaction has
// written that row before. So where one action updates a row and another takes away a second parent
// of it, the result hangs on earlier ops, and would in a flush hang on earlier events.
Fault Transaction::TestSecondReferences(size_t first_cascaded) const {
  const auto changes = std::span(ledger_.Changes()).subspan(first_cascaded);
  std::set<std::pair<size_t, std::string>> kept;  // A foreign key, and a reference.
  for (const Change& change : changes) {
    for (const size_t id : model_.tables[change.table].foreign_keys) {
      const ForeignKey& key = model_.foreign_keys[id];
      if (!change.after || key.deferred || Touches(change.before, change.after, key.columns))
        continue;
      if (auto reference = Reference(model_, key, change.after))
        kept.emplace(id, *std::move(reference));
    }
  }
  if (kept.empty()) return std::nullopt;
  for (const Change& change : changes) {
    for (const size_t id : model_.tables[change.table].referred_by) {
      const ForeignKey& key = model_.foreign_keys[id];
      if (!Touches(change.before, change.after, key.parent_columns)) continue;
      const auto referent = Referent(model_, key, change.before);
      if (referent && kept.contains({id, *referent}))
        return HandOver(model_.tables[key.table], key.name);
    }
  }
  return std::nullopt;
}

// PostgreSQL makes these tests in the order of the changes, and a change's foreign keys first.
Fault Transaction::Commit() {
  auto [duplicate, duplicating_change] = SettleDeferredUniques();
  for (const Trigger& trigger : deferred_) {
    if (duplicate && trigger.change > duplicating_change) break;
    if (Fault fault = Fire(trigger)) return fault;
  }
  if (duplicate) return std::move(duplicate);
  ledger_.NoteEmptiedCollections(first_change_);
  return std::nullopt;
}

Fault Transaction::Apply(Change change) {
  const Table& table = model_.tables[change.table];
  if (change.before) {
    if (Fault fault = TestArraysAreFlat(table, change.before)) return fault;
  }
  if (change.after) {
    bytes_ += change.after.BytesBeyond(change.before);
    if (Fault fault = TestBytes()) return fault;
    if (Fault fault = TestRow(table, change.before, change.after, circumstances_)) return fault;
    if (change.before && change.before == change.after) return std::nullopt;
  }
  if (ledger_.Changes().size() - first_change_ == kMaxChangedRows) return TooManyRows();
  ReleaseUniqueValues(change, false);
  if (Fault fault = ClaimValues(change, false)) return fault;
  if (change.cascaded) NoteUnlinked(change, ledger_.Changes().size());
  has_deferred_uniques_ =
      has_deferred_uniques_ || std::ranges::any_of(table.uniques, &Unique::deferred);
  ledger_.Record(std::move(change));
  QueueTriggers(ledger_.Changes().size() - 1);
  return std::nullopt;
}

void Transaction::ReleaseUniqueValues(const Change& change, bool deferred) {
  const Table& table = model_.tables[change.table];
  for (size_t i = 0; i < table.uniques.size(); ++i) {
    if (auto value = ChangingValue(table, table.uniques[i], change, change.before, deferred)) {
      facts_.Put(FactId::Of(FactKind::kUniqueOwner, table.id, i, *std::move(value)), {});
    }
  }
}

Fault Transaction::ClaimValues(const Change& change, bool deferred) {
  const Table& table = model_.tables[change.table];
  // Its hazards let only such inserts through as have fresh values.
  if (table.is_only_in_postgres) return std::nullopt;
  for (const std::optional<size_t>& unique : table.uniques_by_age) {
    if (unique) {
      if (Fault fault = ClaimUniqueValue(change, *unique, deferred)) return fault;
    } else if (!deferred && !change.before && facts_.Get(FactRef::OfRow(table, change.key))) {
      return Duplicate(table, table.key_name, change.key);
    }
  }
  return std::nullopt;
}

Fault Transaction::ClaimUniqueValue(const Change& change, size_t unique, bool deferred) {
  const Table& table = model_.tables[change.table];
  const auto value = ChangingValue(table, table.uniques[unique], change, change.after, deferred);
  if (!value) return std::nullopt;
  const FactId id = FactId::Of(FactKind::kUniqueOwner, table.id, unique, *value);
  if (facts_.Get(id)) return Duplicate(table, table.uniques[unique].name, *value);
  facts_.Put(id, TextFact(change.key));
  return std::nullopt;
}

void Transaction::NoteUnlinked(const Change& change, size_t index) {
  for (const size_t id : model_.tables[change.table].foreign_keys) {
    const ForeignKey& key = model_.foreign_keys[id];
    if (!Touches(change.before, change.after, key.columns)) continue;
    if (auto reference = Reference(model_, key, change.before))
      unlinked_[FactId::Of(FactKind::kReferrers, key.table, id, *std::move(reference))] = index;
  }
}

// Only each row's first and last state matter, so values can be swapped.
std::pair<Fault, size_t> Transaction::SettleDeferredUniques() {
  if (!has_deferred_uniques_) return {};
  struct NetChange {
    Change change;
    size_t last_of_values = 0;  // The row's last change to a value that is tested now.
  };
  std::map<std::pair<size_t, std::string>, NetChange> rows;
  for (size_t i = first_change_; i < ledger_.Changes().size(); ++i) {
    const Change& change = ledger_.Changes()[i];
    NetChange& net = rows.try_emplace({change.table, change.key}, NetChange{change}).first->second;
    net.change.after = change.after;
    for (const Unique& unique : model_.tables[change.table].uniques) {
      if (unique.deferred && Touches(change.before, change.after, unique.inputs))
        net.last_of_values = i;
    }
  }
  std::vector<const NetChange*> in_order;
  for (const auto& [row, net] : rows) {
    ReleaseUniqueValues(net.change, true);
    in_order.push_back(&net);
  }
  std::ranges::stable_sort(in_order, {}, &NetChange::last_of_values);
  for (const NetChange* net : in_order) {
    if (Fault fault = ClaimValues(net->change, true))
      return {std::move(fault), net->last_of_values};
  }
  return {};
}

void Transaction::QueueTriggers(size_t index) {
  const Change& change = ledger_.Changes()[index];
  const Table& table = model_.tables[change.table];
  for (const size_t id : table.referred_by) {
    const ForeignKey& key = model_.foreign_keys[id];
    if (!change.before || !Touches(change.before, change.after, key.parent_columns)) continue;
    const bool waits = key.deferred && ActionFor(key, change) == Action::kNoAction;
    (waits ? deferred_ : immediate_)
        .push_back(
            {.key = &key, .change = index, .on_parent = true, .siblings_end = siblings_end_});
  }
  for (const size_t id : table.foreign_keys) {
    const ForeignKey& key = model_.foreign_keys[id];
    if (!change.after || !Touches(change.before, change.after, key.columns)) continue;
    (key.deferred ? deferred_ : immediate_)
        .push_back(
            {.key = &key, .change = index, .on_parent = false, .siblings_end = siblings_end_});
  }
}

Fault Transaction::Fire(const Trigger& trigger) {
  if (Fault fault = TestBytes()) return fault;
  // A copy: acting on it adds changes.
  const Change change = ledger_.Changes()[trigger.change];
  siblings_end_ = trigger.siblings_end;
  Fault fault =
      trigger.on_parent ? ActOnChildren(trigger, change) : TestParentExists(*trigger.key, change);
  // In another order of the rows, there may be another fault or none.
  if (fault && fault->code != Code::kTooLarge && fault->code != Code::kHandOver &&
      trigger.siblings_end)
    return HandOver(model_.tables[trigger.key->table], trigger.key->name);
  return fault;
}

bool Transaction::ParentExists(const ForeignKey& key, const std::string& reference) {
  return static_cast<bool>(Read(FactRef::OfParent(key, reference)));
}

Fault Transaction::TestParentExists(const ForeignKey& key, const Change& of_child) {
  const Table& table = model_.tables[key.table];
  const PackedRow child =
      table.is_only_in_postgres ? of_child.after : facts_.Get(FactRef::OfRow(table, of_child.key));
  if (!child) return std::nullopt;
  const auto reference = Reference(model_, key, child);
  if (!reference) {
    const bool partly_null =
        std::ranges::any_of(key.columns, [&](size_t column) { return child[column].has_value(); });
    if (!key.match_full || !partly_null) return std::nullopt;
    return Reject(Code::kForeignKey, "{}: the columns of {} must all be null or none", table.name,
                  Quoted(key.name))
        .Of(key.name);
  }
  // A parent that is not known yet is taken to exist, so that the reads after it are found too.
  const uint64_t misses = facts_.Misses();
  if (ParentExists(key, *reference) || facts_.Misses() > misses) return std::nullopt;
  return Reject(Code::kForeignKey, "{}: {} refers to {}, which is not in {}", table.name,
                Quoted(key.name), Quoted(AsField(*reference)), model_.tables[key.parent].name)
      .Of(key.name);
}

Fault Transaction::ActOnChildren(const Trigger& trigger, const Change& parent) {
  const ForeignKey& key = *trigger.key;
  const auto referent = Referent(model_, key, parent.before);
  const Action action = ActionFor(key, parent);
  if (!referent || (action == Action::kNoAction && ParentExists(key, *referent)))
    return std::nullopt;
  const FactId referrers = FactId::Of(FactKind::kReferrers, key.table, key.id, *referent);
  if (Forbids(action)) return TestNoChildren(trigger, parent, referrers);
  const bool deletes = !parent.after && action == Action::kCascade;
  if (Fault fault = TestStatement(model_.tables[key.table], deletes)) return fault;
  if (action == Action::kHandOver) {
    if (!facts_.HasReferrers(referrers)) return std::nullopt;
    return HandOver(model_.tables[key.parent], key.name);
  }
  const uint64_t misses = facts_.Misses();
  Fault fault = ChangeChildren(key, parent, referrers);
  if (facts_.Misses() > misses && deletes) leads_.push_back(referrers);
  return fault;
}

Fault Transaction::TestNoChildren(const Trigger& trigger, const Change& parent,
                                  const FactId& referrers) {
  const ForeignKey& key = *trigger.key;
  const Table& table = model_.tables[key.parent];
  const bool restricts = ActionFor(key, parent) == Action::kRestrict;
  if (!facts_.HasReferrers(referrers)) {
    // The last child may have gone only because a sibling of this row came first.
    const auto unlinked = unlinked_.find(referrers);
    const bool is_luck = (restricts || !key.deferred) && trigger.siblings_end &&
                         unlinked != unlinked_.end() && unlinked->second >= *trigger.siblings_end;
    return is_luck ? Fault(HandOver(model_.tables[key.table], key.name)) : std::nullopt;
  }
  // PostgreSQL names the partition's own copy of the constraint.
  if (table.is_partitioned) return HandOver(model_.tables[key.table], key.name);
  const bool has_own_state = restricts && !model_.PostgresIsOlderThan(kFirstWithRestrictSqlstate);
  return Reject(Code::kForeignKey, "{} {} is still referred to from {}, by {}", table.name,
                Quoted(AsField(referrers.key)), model_.tables[key.table].name, Quoted(key.name))
      .In(has_own_state ? kRestrictSqlstate : UsualSqlstate(Code::kForeignKey))
      .Of(key.name);
}

Fault Transaction::ChangeChildren(const ForeignKey& key, const Change& parent,
                                  const FactId& referrers) {
  const Table& table = model_.tables[key.table];
  const size_t changed = ledger_.Changes().size() - first_change_ + unread_children_;
  auto children = facts_.Referrers(referrers, kMaxChangedRows - std::min(changed, kMaxChangedRows));
  if (!children) return TooManyRows();
  ledger_.AddWork(children->size());
  const bool has_several = children->size() > 1;
  if (has_several && !siblings_end_) siblings_end_ = ledger_.Changes().size() + children->size();
  const auto is_assigned = [&](size_t column) {
    return std::ranges::count(key.columns, column) > 0;
  };
  for (std::string& child_key : *children) {
    PackedRow child = Read(FactRef::OfRow(table, child_key));
    if (Fault fault = TestBytes()) return fault;
    if (!child) {
      ++unread_children_;
      continue;
    }
    auto after = ChildAfter(key, parent.after, child);
    if (!after.ok())
      return Reject(Code::kBadValue, "{}: {}", table.name, Message(after.status()))
          .In(SqlstateOf(after.status()));
    if (Fault fault = Generate(table, *after)) return fault;
    if (Fault fault = TestChange(table, child, *after, is_assigned, circumstances_)) return fault;
    Fault fault = Apply({.table = table.id,
                         .key = std::move(child_key),
                         .before = std::move(child),
                         .after = *std::move(after),
                         .cascaded = true});
    // Another child, with another fault, may come first in PostgreSQL.
    if (fault && has_several && fault->code != Code::kTooLarge) return HandOver(table, key.name);
    if (fault) return fault;
  }
  return std::nullopt;
}

StatusOr<PackedRow> Transaction::ChildAfter(const ForeignKey& key, RowView parent,
                                            const PackedRow& child) const {
  if (!parent && key.on_delete == Action::kCascade) return PackedRow();
  ValueViews row = child.Views();
  Row cast(key.columns.size());
  for (const size_t column : !parent ? key.columns_to_null : key.columns) row[column].reset();
  for (size_t i = 0; parent && key.on_update == Action::kCascade && i < key.columns.size(); ++i) {
    const ValueView value = parent[key.parent_columns[i]];
    if (!value) continue;
    ASSIGN_OR_RETURN(cast[i], Cast(model_.tables[key.parent].columns[key.parent_columns[i]].type,
                                   model_.tables[key.table].columns[key.columns[i]].type, *value));
    row[key.columns[i]] = cast[i];
  }
  return PackedRow(row, child);
}

}  // namespace cellsync
