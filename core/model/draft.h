// The steps of BuildModel, which share a table under construction.
#pragma once

#include <string>
#include <vector>

#include "core/model/model.h"
#include "core/model/schema.pb.h"
#include "core/sql/compile.h"

namespace cellsync {

// Something of a table that has to be listed in its settings before the table can be cached.
struct Listing {
  std::string name;
  std::string reason;
};

struct Draft {
  const schema::Table& source;
  Table& table;
  std::vector<std::string> problems{};
  std::vector<Listing> to_exclude{};
  std::vector<Listing> to_leave_unenforced{};

  // Names resolve to the table's cached columns.
  Vocabulary Words() const;
  bool IsUnenforced(const std::string& name) const;
};

void AddColumns(Draft& draft, std::vector<Sequence>& sequences);
// The key, unique constraints, CHECKs and the limits of btree indexes.
void AddConstraints(Draft& draft);
// Needs every table's columns and key.
void AddForeignKeys(std::vector<Draft>& drafts, Model& model);
// Layout, owner, place, indexes and counters. Needs the foreign keys.
void ApplySettings(std::vector<Draft>& drafts, Model& model);

}  // namespace cellsync
