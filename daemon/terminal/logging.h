#pragma once

#include <string>

namespace cellsync {

// To standard error. `format` is "text" or "json"; under systemd's journal, text carries
// priorities.
void SetUpLogging(const std::string& level, const std::string& format);

}  // namespace cellsync
