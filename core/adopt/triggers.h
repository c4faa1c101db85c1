// What triggers write, as far as their own source shows it. What it does not show in the trigger's
// row, the flush finds out.
#pragma once

#include <string>
#include <vector>

#include "core/base/errors.h"
#include "core/model/schema.pb.h"

namespace cellsync {

struct TriggerSource {
  std::string name;
  std::string table;  // Its sql_name.
  bool before_each_row = false;
  std::string body{};            // Empty for a compiled function,
  std::string first_argument{};  // which by custom is given the column that it fills.
};

struct TriggerWrite {
  enum class How : uint8_t {
    kFills,       // Sets a column of the row that is being written.
    kRewrites,    // The same, from that column's own value.
    kUpdates,     // Sets a column of any row.
    kAddsOrDrops  // Inserts or deletes rows.
  };

  How how = How::kFills;
  std::string trigger;
  int table = 0;  // In the schema.
  std::string column{};
};

// The writes to the schema's tables by their own triggers, apart from those to excluded columns.
std::vector<TriggerWrite> FindTriggerWrites(const schema::Schema& schema,
                                            const std::vector<TriggerSource>& triggers);

// Invalid if a trigger would change rows behind cellsync's back.
Status RefuseTriggerWrites(const schema::Schema& schema,
                           const std::vector<TriggerSource>& triggers);

}  // namespace cellsync
