// Storing a schema, and telling whether the tables and the configuration still match it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/base/errors.h"
#include "core/model/schema.pb.h"

namespace cellsync {

std::string SchemaToJson(schema::Schema schema);
StatusOr<schema::Schema> SchemaFromJson(const std::string& json);

// One sentence for each difference that changes what is stored or accepted.
std::vector<std::string> Differences(const schema::Schema& stored, const schema::Schema& current);

// `current`, with a table's unique indexes as they were stored wherever they still mean the same.
// Rebuilding an index gives it a twin and another name for a while, and Redis keys go by those.
schema::Schema WithStoredIndexes(const schema::Schema& stored, schema::Schema current);

// Whether the columns' numbers can be compared, to tell one that was dropped and added again. That
// gives it a higher number, and a restored dump never does, even where it gets the same oid.
bool KeepsNumbers(const schema::Table& stored, const schema::Table& current);

// Whether the table differs only in that more of its columns are excluded.
bool OnlyExcludesMore(const schema::Schema& stored, const schema::Schema& current,
                      const std::string& table);

// Also one that is held up.
const schema::Table* FindTable(const schema::Schema& schema, const std::string& name);
// With what the operator can do.
std::string HeldUpText(const schema::Table& table);

using ColumnNumbers = std::map<std::string, int>;
// The sign of a restored dump, which can get the same oid: the columns keep their names and their
// order, but move up.
bool HasClosedGaps(const ColumnNumbers& before, const ColumnNumbers& now);

}  // namespace cellsync
