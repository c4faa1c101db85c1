// Storing a schema, and telling whether the tables and the configuration still match it.
#pragma once

#include <string>
#include <vector>

#include "core/base/errors.h"
#include "core/model/schema.pb.h"

namespace cellsync {

std::string SchemaToJson(const schema::Schema& schema);
StatusOr<schema::Schema> SchemaFromJson(const std::string& json);

// One sentence for each difference that changes what is stored or accepted.
std::vector<std::string> Differences(const schema::Schema& stored, const schema::Schema& current);

// Whether the table differs only in that more of its columns are excluded.
bool OnlyExcludesMore(const schema::Schema& stored, const schema::Schema& current,
                      const std::string& table);

// `current` without the new columns that writes can leave out.
schema::Schema WithoutHarmlessColumns(const schema::Schema& stored, schema::Schema current);

}  // namespace cellsync
