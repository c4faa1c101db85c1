// One function for each command, each in a file of its name.
#pragma once

#include <string>
#include <vector>

#include "daemon/context/context.h"

namespace cellsync {

constexpr const char* kDefaultKafkaKey = "cellsync";

// Of the configuration it uses only PostgreSQL's URL.
Task<Status> InitCommand(Context& context, const std::vector<std::string>& tables);
struct MigrateOptions {
  bool dry_run = false;
  bool accepts_lost_writes = false;
};
Task<Status> MigrateCommand(Context& context, const MigrateOptions& options);
Task<Status> ExplainCommand(Context& context);
Task<Status> TurnCommand(Context& context, absl::Duration limit,
                         const std::vector<std::string>& command);
Task<Status> CheckCommand(Context& context);
// `listen` takes the place of http.listen.
Task<Status> RunCommand(Context& context, const std::optional<Endpoint>& listen);
// `listen` takes the place of api.listen.
Task<Status> ServeCommand(Context& context, const std::string& config_path,
                          const std::optional<Endpoint>& listen);
Task<Status> StatusCommand(Context& context, bool watch);

struct PublishOptions {
  std::string file = "-";
  std::string key = kDefaultKafkaKey;
  std::string topic;
  bool wait = false;
  bool dry_run = false;
  absl::Duration timeout = absl::Seconds(60);
};
Task<Status> PublishCommand(Context& context, const PublishOptions& options);

Task<Status> SyncCommand(Context& context, absl::Duration timeout);
Task<Status> GetCommand(Context& context, const std::string& table_name, const std::string& key);
Task<Status> QueryCommand(Context& context, const std::string& sql,
                          const std::vector<std::string>& arguments, bool explain);
struct WarmOptions {
  std::string table;
  std::string condition = "true";
  absl::Duration timeout = absl::Seconds(30);
};
Task<Status> WarmCommand(Context& context, const WarmOptions& options);

Task<Status> ReplayCommand(Context& context, const std::vector<std::string>& roles);
Task<Status> VerifyCommand(Context& context, bool repair);

struct RejectedOptions {
  std::string action;
  std::vector<std::string> events;  // TOPIC:PARTITION:OFFSET. None: all.
  std::string code;
  bool yes = false;
  absl::Duration timeout = absl::Seconds(60);
};
Task<Status> RejectedCommand(Context& context, const RejectedOptions& options);

struct ParkedOptions {
  std::string action;
  std::string table;
  std::string key;
  bool overwrite = false;
  bool yes = false;
  absl::Duration timeout = absl::Seconds(60);
};
Task<Status> ParkedCommand(Context& context, const ParkedOptions& options);

struct RebalanceOptions {
  std::vector<std::string> drain;
  int64_t rows_per_second = 20'000;
  bool dry_run = false;
  absl::Duration timeout = absl::Seconds(60);
};
Task<Status> RebalanceCommand(Context& context, const RebalanceOptions& options);

Task<Status> ResetCommand(Context& context, const std::string& from, bool yes);
Task<Status> ReleaseCommand(Context& context, bool yes);

}  // namespace cellsync
