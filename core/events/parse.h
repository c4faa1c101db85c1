#pragma once

#include "core/events/event.h"
#include "core/values/json.h"

namespace cellsync {

// Never fails: a broken record gives an event with a fault. If `allowed` is set, ops may name only
// those tables.
Event ParseEvent(const Model& model, JsonParser& parser, EventRecord record,
                 const std::vector<std::string>* allowed = nullptr);

// An op's `key`. `columns` becomes the values that it gives, and NULL elsewhere.
Fault ParseAddress(const Table& table, const Json& key, Address& address, Row& columns);

Rejection BadValue(const Table& table, size_t column, std::string_view cause);

bool IsValidId(std::string_view id);

}  // namespace cellsync
