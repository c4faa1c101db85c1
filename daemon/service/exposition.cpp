#include "daemon/service/exposition.h"

#include "daemon/service/metrics_page.h"
#include "daemon/version.h"

namespace cellsync {
namespace {

void AddCounts(const Config& config, const Metrics& metrics, MetricsPage& page) {
  page.Counter("events_total", "Events decided.");
  page.Add(metrics.applied, {{"outcome", "applied"}});
  page.Add(metrics.repeated, {{"outcome", "repeated"}});
  for (const auto& [code, count] : metrics.rejected)
    page.Add(count, {{"outcome", "rejected"}, {"code", code}});
  page.Histogram("apply_seconds", "From planning an entry until every Redis server has it.",
                 metrics.apply_seconds);
  page.Histogram("flush_seconds", "From the start of a flush until its commit.",
                 metrics.flush_seconds);
  page.Counter("flush_failures_total", "Attempts at a flush that failed.")
      .Add(metrics.flush_failures);
  page.Counter("flushed_changes_total", "Row changes that flushes have stored.")
      .Add(metrics.changes_flushed);
  page.Counter("flushed_rows_total", "Rows that flushes have written.").Add(metrics.rows_flushed);
  page.Gauge("coalescing_ratio", "Changes for each row written, since the daemon started.")
      .Add(metrics.rows_flushed == 0 ? 1
                                     : static_cast<double>(metrics.changes_flushed) /
                                           static_cast<double>(metrics.rows_flushed));
  page.Counter("watch_retries_total", "EXECs that were aborted, or whose reply was lost.")
      .Add(metrics.watch_retries);
  page.Counter("entries_total", "Entries appended to the journal.").Add(metrics.entries);
  page.Counter("entry_parts_total", "The parts of those entries; each is one EXEC on a server.")
      .Add(metrics.entry_parts);
  page.Counter("terms_total", "Times that this daemon became active.").Add(metrics.terms);
  page.Counter("dead_letters_total", "Rejected events sent to the dead-letter topic.")
      .Add(metrics.dead_letters);
  page.Counter("rebuilds_total", "Rebuilds of a Redis server from PostgreSQL.");
  std::map<std::string, uint64_t> rebuilds = metrics.rebuilds;
  for (size_t server = 0; server < config.servers.size(); ++server)
    rebuilds.try_emplace(config.topology.RolesOf(server));
  for (const auto& [roles, count] : rebuilds) page.Add(count, {{"follower", roles}});
  page.Counter("model_changes_total", "Changes to the tables that this daemon has followed.")
      .Add(metrics.model_changes);
}

void AddTurns(const Metrics& metrics, const Vitals& vitals, MetricsPage& page) {
  page.Counter("handed_over_total", "Events that PostgreSQL decided.");
  for (const auto& [cause, count] : metrics.handed_over) page.Add(count, {{"cause", cause}});
  const auto kinds = {std::pair("events", metrics.turns_of_events),
                      std::pair("sessions", metrics.turns_of_sessions)};
  page.Counter("turns_total", "Turns that PostgreSQL has had.");
  for (const auto& [kind, times] : kinds) page.Add(times.count, {{"kind", kind}});
  page.Counter("turn_seconds_total", "Time in which the planner stood still for a turn.");
  for (const auto& [kind, times] : kinds)
    page.Add(absl::ToDoubleSeconds(times.took), {{"kind", kind}});
  page.Gauge("held_events", "Events that wait for a turn, or behind one that does.")
      .Add(vitals.held_events);
  page.Gauge("turn_waiting_sessions", "Sessions that have asked for a turn.")
      .Add(std::ranges::count_if(vitals.visitors, &Visitor::IsWaiting));
  page.Gauge("turn_holder_seconds_left", "For each session in a turn, the time until its limit.");
  for (const Visitor& visitor : vitals.visitors) {
    if (visitor.time_left)
      page.Add(absl::ToDoubleSeconds(*visitor.time_left), {{"pid", std::to_string(visitor.pid)}});
  }
}

void AddCalls(const Config& config, const CallCounts& calls, MetricsPage& page) {
  std::map<std::string, CallCounts::OfFunction> all = calls.by_name;
  for (const auto& listed : config.wanted.functions().listed()) all.try_emplace(listed.name());
  page.Counter("calls_total", "Calls of a function that were decided.");
  for (const auto& [name, counts] : all) {
    page.Add(counts.by_cellsync, {{"function", name}, {"decided_by", "cellsync"}});
    page.Add(counts.by_postgres, {{"function", name}, {"decided_by", "postgres"}});
  }
  page.Counter("call_rejections_total", "Those of them that were rejected.");
  for (const auto& [name, counts] : all) page.Add(counts.rejections, {{"function", name}});
  page.Counter("call_seconds_total", "Time that deciding them took.");
  for (const auto& [name, counts] : all)
    page.Add(absl::ToDoubleSeconds(counts.took), {{"function", name}});
}

void AddColdRows(const Metrics& metrics, const Vitals& vitals, MetricsPage& page) {
  page.Gauge("resident_rows", "Rows of a table with evict_after that are in Redis.");
  for (const auto& [table, rows] : vitals.resident_rows) page.Add(rows, {{"table", table}});
  page.Counter("cold_misses_total",
               "Keys, unique values and references that PostgreSQL was asked for.")
      .Add(metrics.cold_misses);
  page.Histogram("cold_read_seconds",
                 "From asking PostgreSQL for a batch of those until its answer.",
                 metrics.cold_read_seconds);
  page.Gauge("cold_waiting_events", "Events that wait for cold rows, or behind one that does.")
      .Add(vitals.events_awaiting_rows);
  page.Counter("loads_total", "Rows brought into Redis, each with those that it owns.")
      .Add(metrics.loads);
  page.Counter("evictions_total", "Rows taken out of Redis, each with those that it owns.");
  page.Add(metrics.idle_evictions, {{"cause", "idle"}});
  page.Add(metrics.early_evictions, {{"cause", "memory"}});
}

void AddBacklog(const Config& config, const Vitals& vitals, MetricsPage& page) {
  page.Gauge("lag_events", "Events in Kafka that are not yet decided.");
  for (const auto& [partition, lag] : vitals.lag)
    page.Add(lag, {{"topic", partition.topic}, {"partition", std::to_string(partition.number)}});
  page.Gauge("follower_behind_records", "Journal records that a follower has yet to apply.");
  for (const auto& [roles, behind] : vitals.servers_behind)
    page.Add(behind, {{"store", "redis"}, {"follower", roles}});
  if (!vitals.servers_behind.empty())
    page.Add(vitals.postgres_behind, {{"store", "postgres"}, {"follower", "postgres"}});
  page.Gauge("servers_out", "Redis servers that events go on without.").Add(vitals.servers_out);
  page.Gauge("held_up_tables", "Tables with a change that cannot be followed.")
      .Add(vitals.held_up_tables);
  page.Gauge("building", "1 while keys are built in the background.")
      .Add(vitals.is_building ? 1 : 0);
  page.Gauge("dirty_rows", "Rows whose changes await a flush.").Add(vitals.dirty_rows);
  page.Gauge("dirty_bytes", "Memory that those changes take.").Add(vitals.dirty_bytes);
  page.Gauge("dirty_limit_bytes", "The memory at which intake pauses.").Add(config.dirty_bytes);
  page.Gauge("dirty_age_seconds", "The age of the oldest change that awaits a flush.")
      .Add(absl::ToDoubleSeconds(vitals.dirty_age));
  page.Gauge("flush_interval_seconds", "The configured flush interval.")
      .Add(absl::ToDoubleSeconds(config.flush_interval));
}

}  // namespace

std::string MetricsText(const Config& config, const Metrics& metrics, const Vitals& vitals,
                        std::optional<int64_t> parked_rows) {
  MetricsPage page(config.group);
  page.Gauge("build_info", "The version.").Add(1, {{"version", kVersion}});
  page.Gauge("active", "1 on the active daemon.").Add(vitals.role == Role::kActive);
  page.Gauge("standby", "1 on a daemon that stands by.").Add(vitals.role == Role::kStandby);
  page.Gauge("ready", "1 while /readyz answers 200.").Add(vitals.IsReady());
  AddCounts(config, metrics, page);
  AddTurns(metrics, vitals, page);
  AddCalls(config, metrics.calls, page);
  AddColdRows(metrics, vitals, page);
  AddBacklog(config, vitals, page);
  if (parked_rows) page.Gauge("parked_rows", "Rows that PostgreSQL has refused.").Add(*parked_rows);
  return page.Text();
}

}  // namespace cellsync
