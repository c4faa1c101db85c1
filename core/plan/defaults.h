// The values of the columns that an insert leaves out.
#pragma once

#include "core/plan/ledger.h"

namespace cellsync {

class Defaults {
 public:
  Defaults(const Model& model, Facts& facts, Ledger& ledger, Circumstances& circumstances)
      : model_(model), facts_(facts), ledger_(ledger), circumstances_(circumstances) {}

  // It leaves `value` alone if the column has no default.
  Fault Fill(const Table& table, size_t column, Value& value);

 private:
  Fault FillFromSequence(const Table& table, size_t column, Value& value);
  void NoteFresh(const Table& table, size_t column, const std::string& value);
  bool IsTaken(const Table& table, size_t column, const std::string& value);

  const Model& model_;
  Facts& facts_;
  Ledger& ledger_;
  Circumstances& circumstances_;
};

}  // namespace cellsync
