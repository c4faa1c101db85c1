#pragma once

#include "connectors/http/server.h"

namespace cellsync {

HttpAnswer JsonAnswer(std::string json, int status = 200);
// As RFC 9457 has it. `id` is that of the event, if there is one.
HttpAnswer Problem(int status, std::string_view detail, std::string_view id = {});
HttpAnswer ProblemOf(const Status& error);

}  // namespace cellsync
