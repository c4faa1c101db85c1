// Values as a session prints them. These are Unsure of any value whose spelling is in doubt.
#pragma once

#include "core/values/operators.h"
#include "core/values/row.h"

namespace cellsync {

// By the type's output function, as RAISE and concat() do. A boolean is "t" or "f".
StatusOr<std::string> SessionText(const Type& type, std::string_view value,
                                  const SessionRules& session);
// As to_jsonb does in the session's time zone.
StatusOr<std::string> SessionJson(const Type& type, ValueView value, const SessionRules& session);

}  // namespace cellsync
