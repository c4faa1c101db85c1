// Reading and printing values of every type, as PostgreSQL does.
#pragma once

#include <string>
#include <string_view>

#include "core/base/errors.h"
#include "core/values/json.h"
#include "core/values/row.h"

namespace cellsync {

// Reads the type's input syntax, with assignment rules for its length or precision.
StatusOr<std::string> ParseText(const Type& type, std::string_view text);

// Reads a value in an event. JSON columns take the JSON itself; others read a scalar's text.
StatusOr<Value> ParseJson(const Type& type, const Json& json);

// As to_jsonb gives it.
void AppendJson(std::string& out, const Type& type, ValueView value);

// The same JSON, to be read back. to_jsonb prints SQL's NULL and JSON's own null alike, so here a
// space follows JSON's. To any other reader it is the same document.
void AppendStoredJson(std::string& out, const Type& type, ValueView value);
Value FromStoredJson(const Type& type, const Json& json);

// What PostgreSQL reads back as this value.
std::string SqlText(const Type& type, std::string_view value);

// What a Redis field holds. It differs from the value only for `json`, which keeps its spelling.
std::string FieldText(const Type& type, std::string_view value);

// One text for all values that are equal: 1.0 and 1.00 are the same key.
std::string KeyText(const Type& type, std::string_view value);
bool KeyTextIsValue(const Type& type);

}  // namespace cellsync
