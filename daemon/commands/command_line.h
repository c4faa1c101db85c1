// Every command's name, options and help.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>

#include "daemon/context/context.h"

namespace cellsync {

// Exit statuses.
constexpr int kAnswerIsNo = 1;
constexpr int kBadUsage = 2;
constexpr int kStoreUnusable = 3;

using Command = std::function<Task<Status>(Context&)>;

struct Invocation {
  Command command;
  bool is_daemon = false;
  std::string config_path = "cellsync.toml";
  std::optional<std::string> database;  // What `init` has in place of a configuration.
  bool json = false;
  std::string log_level;
  std::string log_format = "text";
};

// Gives an exit status if it has answered by itself, with help or an error.
std::variant<Invocation, int> ReadCommandLine(int argc, char** argv);

}  // namespace cellsync
