// The configuration file, read and checked. docs/configuration.md describes each setting.
#pragma once

#include <absl/time/time.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/api.h"
#include "config/urls.h"
#include "core/base/duration.h"
#include "core/base/errors.h"
#include "core/events/parse.h"
#include "core/flush/dirty.h"
#include "core/journal/chain.h"
#include "core/model/schema.pb.h"
#include "core/placement/placement.h"
#include "core/resp/address.h"
#include "core/turns/held_events.h"

namespace cellsync {

struct Config {
  std::string path;
  std::string brokers;
  std::vector<std::string> topics;
  std::string group;
  std::map<std::string, std::string> kafka_options;
  std::map<std::string, TopicLimits> topic_limits;
  std::string dead_letter;  // A topic, or empty.

  // An error here matters only to commands that use PostgreSQL.
  StatusOr<std::string> postgres_url;
  std::string own_schema = "cellsync";
  absl::Duration flush_interval = absl::Seconds(1);
  int64_t idle_flushes_per_second = 10;

  std::vector<RedisAddress> servers;  // As `topology` numbers them.
  Topology topology;
  TlsFiles redis_tls;

  absl::Duration remember = absl::Hours(1);
  absl::Duration keep_outcome = absl::Minutes(1);
  absl::Duration keep_rejected = absl::Hours(30 * 24);
  absl::Duration keep_journal = absl::Hours(24);

  std::map<std::string, absl::Duration> evict_after;  // By table.
  absl::Duration turn_limit = absl::Seconds(5);
  size_t dirty_bytes = size_t{128} << 20U;
  size_t cache_bytes = size_t{128} << 20U;
  size_t batch_ops = 500'000;
  absl::Duration exec_time = absl::Milliseconds(2);
  absl::Duration silence = absl::Seconds(1);
  // Only tests change these.
  JournalSizes journal_sizes;
  size_t unread_bytes = size_t{32} << 20U;  // Of events that wait to be parsed.
  uint32_t most_churn = Dirty::kMostChurn;
  HeldEvents::Limits held_limits;

  std::optional<Endpoint> http_listen;
  ApiConfig api;

  // The tables with their settings, and nothing yet from the catalog.
  schema::Schema wanted;

  // "file:line" of each setting, by its dotted name.
  std::map<std::string, std::string> places;

  absl::Duration EvictAfter(const std::string& table) const;
  std::string JournalTopic() const { return group + ".journal"; }
  const TopicLimits& LimitsOf(const std::string& topic) const;
  // Puts the setting's place before an error that is its fault.
  Status Blame(const std::string& setting, const Status& status) const;
  // The same for each line of a TableProblems.
  Status BlameTables(const Status& status) const;
};

StatusOr<Config> LoadConfig(const std::string& path);
StatusOr<Config> ParseConfig(std::string_view toml, const std::string& path);

}  // namespace cellsync
