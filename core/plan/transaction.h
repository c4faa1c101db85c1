// One event's row changes under the constraints that span rows, in PostgreSQL's order: unique
// values at once, foreign keys after each statement, and whatever is deferred at the end.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <string>
#include <vector>

#include <absl/functional/function_ref.h>
#include "core/events/event.h"
#include "core/plan/ledger.h"

namespace cellsync {

class Transaction {
 public:
  Transaction(const Model& model, Facts& facts, Ledger& ledger, const Circumstances& circumstances)
      : model_(model),
        facts_(facts),
        ledger_(ledger),
        circumstances_(circumstances),
        first_change_(ledger.Changes().size()) {}

  struct Found {
    std::string key;
    PackedRow row;
  };
  // The rows at `address`, by key. Only a deferred constraint lets several have one value.
  absl::InlinedVector<Found, 1> Find(const Table& table, const Address& address);

  // One statement, with all that it cascades to. After a fault the caller rolls the ledger back.
  Fault Write(const Table& table, absl::FunctionRef<bool(size_t)> is_assigned, std::string key,
              PackedRow before, PackedRow after);
  Fault Commit();

  // Whether what it has read and written so far is past kMaxTouchedBytes.
  Fault TestBytes() const;
  // The referrers that a delete could not cascade to, for want of a fact.
  std::vector<FactId> TakeLeads() { return std::move(leads_); }

 private:
  // What PostgreSQL runs as a trigger after a change.
  struct Trigger {
    const ForeignKey* key;
    size_t change;
    bool on_parent;
    // Set if the change is one of several that one action made, or follows from such a one: how
    // many changes there were once that action was done. PostgreSQL takes those in no fixed order.
    std::optional<size_t> siblings_end{};
  };

  PackedRow Read(const FactRef& ref);
  Fault Apply(Change change);
  Fault ClaimValues(const Change& change, bool deferred);
  Fault ClaimUniqueValue(const Change& change, size_t unique, bool deferred);
  void ReleaseUniqueValues(const Change& change, bool deferred);
  void QueueTriggers(size_t index);
  Fault Fire(const Trigger& trigger);
  Fault TestParentExists(const ForeignKey& key, const Change& of_child);
  Fault ActOnChildren(const Trigger& trigger, const Change& parent);
  Fault TestNoChildren(const Trigger& trigger, const Change& parent, const FactId& referrers);
  Fault TestSecondReferences(size_t first_cascaded) const;
  void NoteUnlinked(const Change& change, size_t index);
  Fault ChangeChildren(const ForeignKey& key, const Change& parent, const FactId& referrers);
  StatusOr<PackedRow> ChildAfter(const ForeignKey& key, RowView parent,
                                 const PackedRow& child) const;
  bool ParentExists(const ForeignKey& key, const std::string& reference);
  // A fault comes with the change whose test finds it.
  std::pair<Fault, size_t> SettleDeferredUniques();

  const Model& model_;
  Facts& facts_;
  Ledger& ledger_;
  const Circumstances& circumstances_;
  const size_t first_change_;
  size_t unread_children_ = 0;
  size_t bytes_ = 0;
  absl::flat_hash_set<FactId> large_rows_;  // Those that `bytes_` counts.
  std::vector<FactId> leads_;
  std::vector<Trigger> immediate_;
  std::vector<Trigger> deferred_;
  bool has_deferred_uniques_ = false;
  // Of the trigger that is firing.
  std::optional<size_t> siblings_end_;
  // The last cascaded change that took a reference away, where one that is left is an error.
  absl::flat_hash_map<FactId, size_t> unlinked_;
};

}  // namespace cellsync
