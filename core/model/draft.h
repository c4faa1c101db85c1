// The steps of BuildModel, which share a table under construction.
#pragma once

#include <string>
#include <vector>

#include "core/model/build.h"
#include "core/sql/compile.h"

namespace cellsync {

struct Draft : Diagnosis {
  const schema::Table& source;
  Table& table;

  // Names resolve to the table's cached columns.
  Vocabulary Words() const;
  // In a domain's CHECK, VALUE is the column, or an element of it in a row of its own.
  Vocabulary WordsOfDomain(size_t column, bool of_elements) const;

  bool IsUnenforced(const std::string& name) const;
};

Collation CollationOf(const schema::Collation& collation);

void AddColumns(Draft& draft, Model& model);
// The key, unique constraints, CHECKs and the limits of btree indexes.
void AddConstraints(Draft& draft);
// Needs every table's columns and key.
void AddForeignKeys(std::vector<Draft>& drafts, Model& model);
// Layout, owner, place, indexes and counters. Needs the foreign keys.
void ApplySettings(std::vector<Draft>& drafts, Model& model);

}  // namespace cellsync
