// Runs one event's ops as the SQL statements that they stand for.
#pragma once

#include <absl/container/inlined_vector.h>

#include <string>

#include "core/plan/transaction.h"

namespace cellsync {

class EventRunner {
 public:
  EventRunner(const Model& model, Facts& facts, Ledger& ledger, Circumstances& circumstances,
              const Event& event)
      : facts_(facts),
        ledger_(ledger),
        circumstances_(circumstances),
        event_(event),
        transaction_(model, facts, ledger) {}

  // The result means nothing if a fact was missed. After a fault the caller rolls the ledger back.
  Fault Run();

  // Each op's primary key as JSON, joined with commas.
  std::string KeysJson() const;

 private:
  Fault RunOp(const Op& op);
  Fault Insert(const Op& op);
  Fault Update(const Op& op, std::string key, const RowPtr& before);
  Fault FillDefault(const Table& table, size_t column, Value& value);
  Fault FillFromSequence(const Table& table, size_t column, Value& value);
  Fault AssignAll(const Op& op, Row& row);

  Facts& facts_;
  Ledger& ledger_;
  Circumstances& circumstances_;
  const Event& event_;
  Transaction transaction_;
  absl::InlinedVector<RowPtr, 4> rows_;  // One for each op so far; null if it was skipped.
};

}  // namespace cellsync
