// The steps of BuildModel, which share a table under construction.
#pragma once

#include <string>
#include <vector>

#include "core/model/build.h"
#include "core/sql/compile.h"

namespace cellsync {

struct Draft {
  const schema::Table& source;
  Table& table;
  std::vector<std::string> problems{};

  // Names resolve to the table's cached columns.
  Vocabulary Words() const;
  Vocabulary WordsOfCheck() const;
  // In a domain's CHECK, VALUE is the column, or an element of it in a row of its own.
  Vocabulary WordsOfDomain(size_t column, bool of_elements) const;

  bool IsUnenforced(const std::string& name) const;

  // The cached columns that a change of can alter the result of `sql`, and perhaps a few more.
  Columns InputsOf(const std::string& sql) const;
  // A hazard of every insert, and of the updates that change an input of `sql`.
  Hazard& AddHazardOf(const std::string& name, std::string what, const std::string& sql);
};

Collation CollationOf(const schema::Collation& collation);
Type TypeOf(const schema::Column& column);

void AddColumns(Draft& draft, Model& model);
// The key, unique constraints and the limits of indexes.
void AddIndexes(Draft& draft);
// The columns of an index that could be the key, or none.
Columns AsKey(const Table& table, const schema::Index& index);
void AddChecks(Draft& draft);
// Triggers, rules, and constraints of the kinds that cellsync never evaluates.
void AddObstacles(Draft& draft);
// Needs every table's columns and key.
void AddForeignKeys(std::vector<Draft>& drafts, Model& model);
void AddGroupings(Draft& draft);
// Layout, owner, place, indexes and counters. Needs the foreign keys.
void ApplySettings(std::vector<Draft>& drafts, Model& model);
// For the tables whose rows are not all in Redis. Needs the owners.
void AddResidence(std::vector<Draft>& drafts, Model& model);
void AddFunctions(const schema::Functions& source, Model& model);

}  // namespace cellsync
