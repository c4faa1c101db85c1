#include "core/journal/omitted.h"

namespace cellsync {

PackedRow Filled(const PackedRow& row, const PackedRow& known) {
  if (!row || !known) return row;
  ValueViews values = row.Views();
  for (size_t column = 0; column < values.size(); ++column) {
    if (values[column] == kOmitted) values[column] = known[column];
  }
  return {values, known};
}

bool NeedsStoredRow(const Model& model, const Change& change) {
  return change.partial && !change.previous && model.tables[change.table].layout != Layout::kHash;
}

Entry Filled(const Model& model, Entry entry,
             const std::function<PackedRow(const Change&)>& stored) {
  for (Change& change : entry.changes) {
    if (NeedsStoredRow(model, change)) change.before = Filled(change.before, stored(change));
    if (change.previous) change.before = entry.changes[*change.previous].after;
    if (change.partial) change.after = Filled(change.after, change.before);
  }
  return entry;
}

}  // namespace cellsync
