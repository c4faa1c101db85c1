// One function for each command, each in a file of its name.
#pragma once

#include <string>
#include <vector>

#include "daemon/commands/context.h"

namespace cellsync {

Task<Status> MigrateCommand(Context& context);
Task<Status> RunCommand(Context& context);

struct PublishOptions {
  std::string file = "-";
  std::string key = "cellsync";
  std::string topic;
  bool wait = false;
  absl::Duration timeout = absl::Seconds(60);
};
Task<Status> PublishCommand(Context& context, const PublishOptions& options);

Task<Status> SyncCommand(Context& context, absl::Duration timeout);
Task<Status> GetCommand(Context& context, const std::string& table_name, const std::string& key);
Task<Status> QueryCommand(Context& context, const std::string& sql, bool explain);
Task<Status> ReplayCommand(Context& context, const std::vector<std::string>& roles);

}  // namespace cellsync
