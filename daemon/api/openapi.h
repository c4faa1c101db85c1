#pragma once

#include "core/model/model.h"
#include "daemon/api/tokens.h"

namespace cellsync {

// In OpenAPI 3.1, with the tables and functions that this token may use.
std::string DescribeApi(const Model& model, const Token& token);

}  // namespace cellsync
