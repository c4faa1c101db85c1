// Runs one event's ops as the SQL statements that they stand for.
#pragma once

#include <absl/container/inlined_vector.h>

#include <string>

#include "core/plan/frame.h"

namespace cellsync {

Rejection NoSuchRow(const Op& op);

class EventRunner {
 public:
  EventRunner(const Model& model, const routine::Library& library, Facts& facts, Ledger& ledger,
              Circumstances& circumstances, const Event& event)
      : model_(model),
        library_(library),
        facts_(facts),
        ledger_(ledger),
        circumstances_(circumstances),
        event_(event),
        misses_before_(facts.Misses()),
        defaults_(model, facts, ledger, circumstances),
        transaction_(model, facts, ledger, circumstances) {}

  // The result means nothing if a fact was missed. After a fault the caller rolls the ledger back.
  Fault Run();

  Effects TakeEffects();
  std::vector<FactId> TakeLeads() { return transaction_.TakeLeads(); }

 private:
  Fault RunOp(const Op& op);
  Fault Call(const Op& op);
  Fault Write(const Op& op, std::string key, PackedRow before, PackedRow after);
  Fault AddResult(const std::string& json);
  Fault RunOn(const Op& op, std::string key, PackedRow row);
  Fault Insert(const Op& op);
  Fault Update(const Op& op, std::string key, PackedRow before);
  // `row` becomes `values` with the op's assignments. They may point into what it was, and are of
  // no use afterwards.
  Fault AssignAll(const Op& op, std::span<ValueView> values, PackedRow& row) const;
  StatusOr<Value> ReferredKey(const Type& type, size_t op) const;

  const Model& model_;
  const routine::Library& library_;
  Facts& facts_;
  Ledger& ledger_;
  Circumstances& circumstances_;
  const Event& event_;
  const uint64_t misses_before_;
  Defaults defaults_;
  Transaction transaction_;
  std::optional<routine::Workbench> workbench_;  // From the first call on.
  PackedRow written_;                            // What the op has made of its row.
  std::string results_;
  absl::InlinedVector<PackedRow, 4> rows_;  // One for each op so far; no row if it was skipped.
};

}  // namespace cellsync
