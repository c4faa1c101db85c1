#include "config/config.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "config/section.h"
#include "core/base/text.h"
#include "core/model/table_problems.h"

namespace cellsync {
namespace {

constexpr size_t kMaxFileBytes = size_t{4} << 20U;
constexpr int kMaxDots = 1000;
constexpr int kSentinelPort = 26379;
constexpr int kRedisPort = 6379;
// Redis's clock of a key's last use starts again after 194 days.
constexpr absl::Duration kLongestIdle = absl::Hours(180 * 24);

bool IsTopicName(const std::string& name) {
  static const RE2 kName("[A-Za-z0-9._-]{1,249}");
  return RE2::FullMatch(name, kName);
}

// Names stand unescaped in Redis keys.
void CheckName(const Section& parent, const std::string& name) {
  static const RE2 kName(R"([^:%,\pC]+)");
  if (!RE2::FullMatch(name, kName))
    parent.Refuse(name,
                  "is not a usable name: it cannot be empty or hold a colon, a comma, % or a "
                  "control character");
}

void ReadKafka(const Section& kafka, Config& config) {
  kafka.Allow({"brokers", "topics", "group", "options", "tables", "functions", "dead_letter"});
  kafka.Need({"brokers", "topics", "group"});
  config.brokers = fmt::format("{}", fmt::join(kafka.List("brokers"), ","));
  config.topics = kafka.List("topics");
  config.group = kafka.Text("group");
  if (config.brokers.empty() || config.brokers.find('@') != std::string::npos) {
    kafka.Refuse("brokers",
                 "must be host:port, or several joined with commas; credentials go in `options`");
  }
  if (config.group.empty() || !IsTopicName(config.JournalTopic()))
    kafka.Refuse("group", "can hold only letters, digits, '.', '_' and '-'");
  if (config.topics.empty() || !std::ranges::all_of(config.topics, IsTopicName)) {
    kafka.Refuse("topics",
                 "must list topics, whose names hold only letters, digits, '.', '_' and '-'");
  }
  if (std::ranges::count(config.topics, config.JournalTopic()) > 0)
    kafka.Refuse("topics", "cannot include the journal");
  config.dead_letter = kafka.Text("dead_letter");
  if (kafka.Has("dead_letter") &&
      (!IsTopicName(config.dead_letter) || config.dead_letter == config.JournalTopic() ||
       std::ranges::count(config.topics, config.dead_letter) > 0)) {
    kafka.Refuse("dead_letter", "must name a topic other than the event topics and the journal");
  }
  const Section options = kafka.Child("options");
  for (const std::string& name : options.Keys())
    config.kafka_options[name] = options.ScalarText(name);
  std::vector<std::string> sorted = config.topics;
  std::ranges::sort(sorted);
  config.wanted.mutable_topics()->Assign(sorted.begin(), sorted.end());
}

// `what` is "tables" or "functions".
std::vector<std::string> ReadAllowed(const Section& root, const std::string& what,
                                     const std::string& topic) {
  return root.Child("kafka").Child(what).ListAmong(topic, root.Child(what).Keys(), what);
}

void ReadTopicLimits(const Section& root, Config& config) {
  const Section tables = root.Child("kafka").Child("tables");
  const Section functions = root.Child("kafka").Child("functions");
  tables.Allow(config.topics);
  functions.Allow(config.topics);
  for (const std::string& topic : config.topics) {
    if (tables.Has(topic)) config.topic_limits[topic].tables = ReadAllowed(root, "tables", topic);
    // A function could write any table.
    if (tables.Has(topic) || functions.Has(topic))
      config.topic_limits[topic].functions = ReadAllowed(root, "functions", topic);
  }
}

void ReadFunctions(const Section& functions, Config& config) {
  for (const std::string& name : functions.Keys()) {
    CheckName(functions, name);
    const Section function = functions.Child(name);
    function.Allow({"source"});
    schema::Functions::Listed& listed = *config.wanted.mutable_functions()->add_listed();
    listed.set_name(name);
    listed.set_source(function.Text("source"));
  }
}

void ReadPostgres(const Section& postgres, Config& config) {
  postgres.Allow({"url", "schema", "flush_interval", "idle_flushes_per_second"});
  config.postgres_url = postgres.TextOrError("url");
  config.own_schema = postgres.Text("schema", config.own_schema);
  if (config.own_schema.empty() || config.own_schema.size() > 63)
    postgres.Refuse("schema", "must have 1 to 63 bytes");
  config.flush_interval = postgres.Duration("flush_interval", config.flush_interval);
  config.idle_flushes_per_second =
      postgres.Number("idle_flushes_per_second", config.idle_flushes_per_second, 0, 1000);
}

RedisAddress ReadUrl(const Section& parent, const std::string& key, const std::string& url,
                     int default_port) {
  const auto address = ParseRedisUrl(url, default_port);
  if (!address.ok()) parent.Refuse(key, Message(address.status()));
  return address.value_or(RedisAddress());
}

RedisAddress ReadAddress(const Section& parent, const std::string& key) {
  if (!parent.HasSection(key)) return ReadUrl(parent, key, parent.Text(key), kRedisPort);
  const Section watched = parent.Child(key);
  watched.Allow({"sentinels", "master", "user", "password", "database"});
  watched.Need({"sentinels", "master"});
  RedisAddress address{.host = watched.Text("master"),
                       .database = static_cast<int>(watched.Number("database", 0, 0, 65535)),
                       .user = watched.Text("user"),
                       .password = watched.Text("password")};
  for (const std::string& url : watched.List("sentinels"))
    address.sentinels.push_back(ReadUrl(watched, "sentinels", url, kSentinelPort));
  if (address.sentinels.empty()) watched.Refuse("sentinels", "must list at least one");
  address.tls = std::ranges::any_of(address.sentinels, &RedisAddress::tls);
  return address;
}

size_t ReadServer(const Section& parent, const std::string& key, Config& config) {
  const RedisAddress address = ReadAddress(parent, key);
  const auto known = std::ranges::find(config.servers, address.Text(), &RedisAddress::Text);
  if (known != config.servers.end()) return static_cast<size_t>(known - config.servers.begin());
  config.servers.push_back(address);
  return config.servers.size() - 1;
}

void ReadCluster(const Section& redis, Config& config) {
  for (const char* role : {"common", "finder"}) {
    if (redis.Has(role)) redis.Refuse(role, "cannot be set beside `cluster`, which places it");
  }
  redis.Need({"cells"});
  RedisAddress address{.absent_key = redis.Text("prefix") + "cellsync::absent"};
  for (const std::string& url : redis.List("cluster"))
    address.seeds.push_back(ReadUrl(redis, "cluster", url, kRedisPort));
  if (address.seeds.empty()) redis.Refuse("cluster", "must list at least one node");
  if (std::ranges::any_of(address.seeds, &RedisAddress::database))
    redis.Refuse("cluster", "cannot name a database, since a Cluster has only one");
  address.tls = std::ranges::any_of(address.seeds, &RedisAddress::tls);
  const auto add_role = [&](const std::string& role) {
    config.servers.emplace_back(address).tag = "{" + role + "}";
    return config.servers.size() - 1;
  };
  Topology& topology = config.topology;
  topology.common = add_role("common");
  topology.finder = add_role("finder");
  for (int64_t cell = 1, cells = redis.Number("cells", 1, 1, kBuckets); cell <= cells; ++cell) {
    const size_t server = add_role(std::to_string(cell));
    topology.cells[std::to_string(cell)] = {.server = server,
                                            .address = config.servers[server].Text()};
  }
}

void ReadSeparateServers(const Section& redis, Config& config) {
  redis.Need({"common", "cells"});
  Topology& topology = config.topology;
  topology.common = ReadServer(redis, "common", config);
  topology.finder = redis.Has("finder") ? ReadServer(redis, "finder", config) : topology.common;
  const Section cells = redis.Child("cells");
  for (const std::string& name : cells.Keys()) {
    CheckName(cells, name);
    if (name == "common" || name == "finder") cells.Refuse(name, "is the name of another role");
    const size_t server = ReadServer(cells, name, config);
    topology.cells[name] = {.server = server, .address = config.servers[server].Text()};
  }
  if (topology.cells.empty() || topology.cells.size() > kBuckets)
    redis.Refuse("cells", fmt::format("must have 1 to {} cells", kBuckets));
}

void ReadRedis(const Section& redis, Config& config) {
  redis.Allow({"common", "finder", "cluster", "cells", "prefix", "tls"});
  redis.Has("cluster") ? ReadCluster(redis, config) : ReadSeparateServers(redis, config);
  config.topology.servers = config.servers.size();
  for (const auto& [name, cell] : config.topology.cells) config.wanted.add_cells(name);
  config.wanted.set_prefix(redis.Text("prefix"));
  const Section tls = redis.Child("tls");
  tls.Allow({"ca", "cert", "key"});
  if (tls.Has("cert") || tls.Has("key")) tls.Need({"cert", "key"});
  if (redis.Has("tls") && std::ranges::none_of(config.servers, &RedisAddress::tls))
    redis.Refuse("tls", "is set, but no address starts with rediss://");
  config.redis_tls = {.ca = tls.Text("ca"), .cert = tls.Text("cert"), .key = tls.Text("key")};
}

using Groupings = google::protobuf::RepeatedPtrField<schema::Settings::Grouping>;

schema::Settings::Grouping& AddGrouping(const Section& all, const std::string& name,
                                        Groupings& groupings) {
  CheckName(all, name);
  auto& grouping = *groupings.Add();
  grouping.set_name(name);
  for (const std::string& column : all.Child(name).List("by")) grouping.add_by(column);
  return grouping;
}

void ReadIndexes(const Section& all, Groupings& indexes) {
  for (const std::string& name : all.Keys()) {
    const Section one = all.Child(name);
    one.Allow({"by", "order", "where"});
    auto& index = AddGrouping(all, name, indexes);
    index.set_where(one.Text("where"));
    if (!one.IsList("order")) {
      index.set_column(one.Text("order"));
      continue;
    }
    for (const std::string& key : one.List("order")) index.add_ranking(key);
    if (index.ranking().empty()) one.Refuse("order", "must list at least one column");
  }
}

void ReadCounters(const Section& all, Groupings& counters) {
  for (const std::string& name : all.Keys()) {
    const Section one = all.Child(name);
    one.Allow({"by", "sum"});
    AddGrouping(all, name, counters).set_column(one.Text("sum"));
  }
}

void ReadNameSet(const Section& table, const std::string& key,
                 google::protobuf::RepeatedPtrField<std::string>& names) {
  std::vector<std::string> sorted = table.List(key);
  std::ranges::sort(sorted);
  names.Assign(sorted.begin(), sorted.end());
}

void ReadTables(const Section& tables, Config& config) {
  for (const std::string& name : tables.Keys()) {
    CheckName(tables, name);
    if (name == "cellsync")
      tables.Refuse(name,
                    "is a name that cellsync's own keys have; choose another and set `source`");
    const Section table = tables.Child(name);
    table.Allow({"source", "key", "place", "layout", "owner", "indexes", "counters", "exclude",
                 "unenforced", "evict_after", "notify"});
    schema::Table& wanted = *config.wanted.add_tables();
    wanted.set_name(name);
    schema::Settings& settings = *wanted.mutable_settings();
    settings.set_source(table.Text("source"));
    settings.set_place(table.OneOf("place", {"cells", "common", "postgres"}));
    if (table.Has("evict_after")) {
      settings.set_evicts(true);
      config.evict_after[name] = table.Duration("evict_after", kLongestIdle);
      if (config.evict_after[name] > kLongestIdle)
        table.Refuse("evict_after", "can be 180d at most");
    }
    settings.set_layout(table.Has("layout") ? table.OneOf("layout", {"hash", "json", "map", "set"})
                                            : "hash");
    settings.set_owner(table.Text("owner"));
    for (const std::string& column : table.List("key")) settings.add_key(column);
    settings.set_notifies(table.Flag("notify"));
    ReadIndexes(table.Child("indexes"), *settings.mutable_indexes());
    ReadCounters(table.Child("counters"), *settings.mutable_counters());
    ReadNameSet(table, "exclude", *settings.mutable_exclude());
    ReadNameSet(table, "unenforced", *settings.mutable_unenforced());
  }
}

void ReadTuning(const Section& root, Config& config) {
  const Section events = root.Child("events");
  events.Allow({"remember", "keep_outcome", "keep_rejected"});
  config.keep_outcome = events.Duration("keep_outcome", config.keep_outcome);
  if (config.keep_outcome < absl::Milliseconds(1))
    events.Refuse("keep_outcome", "must be at least 1ms, or no client could read an outcome");
  config.remember = events.Duration("remember", config.remember);
  config.keep_rejected = events.Duration("keep_rejected", config.keep_rejected);
  const Section turns = root.Child("turns");
  turns.Allow({"limit"});
  config.turn_limit = turns.Duration("limit", config.turn_limit);
  if (config.turn_limit < absl::Milliseconds(10) || config.turn_limit > kLongestTurn)
    turns.Refuse("limit", "must be from 10ms to 24h");
  const Section journal = root.Child("journal");
  journal.Allow({"keep"});
  config.keep_journal = journal.Duration("keep", config.keep_journal);
  const Section limits = root.Child("limits");
  limits.Allow({"dirty_mb", "cache_mb", "batch_ops", "exec_time", "silence"});
  config.silence = limits.Duration("silence", config.silence);
  if (config.silence < absl::Milliseconds(100) || config.silence > absl::Minutes(1))
    limits.Refuse("silence", "must be from 100ms to 1m");
  config.exec_time = limits.Duration("exec_time", config.exec_time);
  if (config.exec_time > absl::Seconds(1)) limits.Refuse("exec_time", "can be 1s at most");
  const auto megabytes = [&](const std::string& key, size_t bytes, int64_t least) {
    return static_cast<size_t>(
               limits.Number(key, static_cast<int64_t>(bytes >> 20U), least, 1 << 20))
           << 20U;
  };
  config.dirty_bytes = megabytes("dirty_mb", config.dirty_bytes, 1);
  config.cache_bytes = megabytes("cache_mb", config.cache_bytes, 0);
  config.batch_ops = static_cast<size_t>(
      limits.Number("batch_ops", static_cast<int64_t>(config.batch_ops), 1, 1'000'000));
}

void ReadHttp(const Section& http, Config& config) {
  http.Allow({"listen"});
  config.http_listen = http.Address("listen");
}

}  // namespace

StatusOr<Config> ParseConfig(std::string_view toml, const std::string& path) {
  // toml++ limits how deep values nest, but recurses on a dotted key without a limit.
  size_t number = 0;
  for (const std::string_view line : Split(toml, '\n')) {
    ++number;
    if (std::ranges::count(line, '.') > kMaxDots)
      return Invalid("{}:{}: a line can have {} dots at most", path, number, kMaxDots);
  }
  toml::table document;
  try {
    document = toml::parse(toml, path);
  } catch (const toml::parse_error& error) {
    // After these words toml++ quotes the file, where it may have stopped inside a password.
    const std::string_view cause = error.description();
    return Invalid("{}:{}: {}", path, error.source().begin.line,
                   cause.substr(0, cause.find(", saw")));
  }
  Section::File file{.path = path};
  const Section root(file, &document, "");
  root.Allow({"kafka", "postgres", "redis", "http", "events", "turns", "journal", "limits",
              "tables", "functions", "api"});
  root.Need({"kafka", "redis"});
  Config config;
  config.path = path;
  ReadKafka(root.Child("kafka"), config);
  ReadPostgres(root.Child("postgres"), config);
  ReadRedis(root.Child("redis"), config);
  ReadTuning(root, config);
  ReadTables(root.Child("tables"), config);
  ReadFunctions(root.Child("functions"), config);
  ReadTopicLimits(root, config);
  ReadHttp(root.Child("http"), config);
  config.api = ReadApi(root, config.topics);
  RETURN_IF_ERROR(file.error);
  config.places = std::move(file.places);
  return config;
}

StatusOr<Config> LoadConfig(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxFileBytes + 1, '\0');
  file.read(text.data(), std::ssize(text));
  if (!file.is_open() || file.bad())
    return Invalid("cannot read {}: {}; name the configuration with -c FILE", path,
                   std::strerror(errno));
  if (!file.eof()) return Invalid("{} is larger than {} bytes", path, kMaxFileBytes);
  text.resize(static_cast<size_t>(file.gcount()));
  return ParseConfig(text, path);
}

// An older file may lack what the stored settings have.
absl::Duration Config::EvictAfter(const std::string& table) const {
  const auto found = evict_after.find(table);
  return found != evict_after.end() ? found->second : kLongestIdle;
}

const TopicLimits& Config::LimitsOf(const std::string& topic) const {
  static const TopicLimits kNone;
  const auto found = topic_limits.find(topic);
  return found == topic_limits.end() ? kNone : found->second;
}

Status Config::Blame(const std::string& setting, const Status& status) const {
  const auto place = places.find(setting);
  return IsInvalid(status) && place != places.end() ? Within(place->second, status) : status;
}

Status Config::BlameTables(const Status& status) const {
  if (!IsInvalid(status)) return status;
  std::vector<std::string> lines;
  for (const auto& [table, text] : TableProblems::LinesOf(status))
    lines.emplace_back(Message(Blame("tables." + table, Invalid("{}", text))));
  return Invalid("{}", fmt::join(lines, "\n"));
}

}  // namespace cellsync
