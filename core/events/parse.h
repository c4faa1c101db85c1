#pragma once

#include "core/events/event.h"
#include "core/values/json.h"

namespace cellsync {

// What a topic's events may name. Unset: anything.
struct TopicLimits {
  std::optional<std::vector<std::string>> tables{};
  std::optional<std::vector<std::string>> functions{};
};

// Never fails: a broken record gives an event with a fault.
Event ParseEvent(const Model& model, JsonParser& parser, EventRecord record,
                 const TopicLimits& limits = {});

// A record's value, without a schema registry's header or a byte order mark.
std::string_view EventJson(std::string_view payload);

// An op's `key`. `columns` becomes the values that it gives, and NULL elsewhere.
Fault ParseAddress(const Table& table, const Json& key, Address& address, Row& columns);

Rejection BadValue(const Table& table, size_t column, std::string_view cause,
                   std::string_view state = {});
Rejection BadValue(const Table& table, size_t column, const Status& cause);

bool IsValidId(std::string_view id);

}  // namespace cellsync
