#pragma once

#include "core/events/event.h"
#include "core/values/json.h"

namespace cellsync {

// Never fails: a broken record gives an event with a fault.
Event ParseEvent(const Model& model, JsonParser& parser, EventRecord record);

// An op's `key`.
Fault ParseAddress(const Table& table, const Json& key, Address& address);

bool IsValidId(std::string_view id);

}  // namespace cellsync
