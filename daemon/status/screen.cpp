#include "daemon/status/screen.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include <ranges>
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

constexpr size_t kTrendLength = 50;

std::string Shown(const std::optional<int64_t>& number) { return number ? Grouped(*number) : "?"; }
std::string AsJson(const std::optional<int64_t>& number) {
  return number ? std::to_string(*number) : "null";
}

std::optional<int64_t> Behind(const Report& report, const std::optional<int64_t>& offset) {
  if (!report.head || !offset) return std::nullopt;
  return std::max<int64_t>(*report.head - *offset, 0);
}

std::vector<std::string> DaemonNames(const Report& report, bool leading) {
  std::vector<std::string> names;
  if (leading && report.active) names = {*report.active};
  if (!leading && report.standbys) names = *report.standbys;
  for (std::string& name : names) name = Printable(name);
  return names;
}

std::string Daemons(const Report& report, bool leading) {
  const std::vector<std::string> names = DaemonNames(report, leading);
  if (names.empty())
    return (leading ? report.turns.has_value() : report.standbys.has_value()) ? "none" : "?";
  return fmt::format("{}", fmt::join(names, ", "));
}

std::string Sparkline(const std::deque<int64_t>& values) {
  constexpr std::array kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const int64_t most = std::max<int64_t>(std::ranges::max(values), 1);
  std::string line;
  for (const int64_t value : values)
    line += kBars.at(((value * (std::ssize(kBars) - 1)) + most - 1) / most);
  return line;
}

void Push(std::deque<int64_t>& trend, int64_t value) {
  trend.push_back(std::max<int64_t>(value, 0));
  if (trend.size() > kTrendLength) trend.pop_front();
}

// Of the events since the figures began.
double ShareOf(const Report& report, const TurnFigures& figures, int64_t events) {
  const int64_t all =
      std::max({report.seq.value_or(0) - figures.counted_from, figures.handed_over, int64_t{1}});
  return static_cast<double>(events) / static_cast<double>(all);
}

void PrintTurns(const Report& report, const TurnFigures& figures) {
  constexpr size_t kCausesShown = 5;
  const auto share = [&](int64_t events) {
    return fmt::format("{} ({:.2f}%)", Grouped(events), 100 * ShareOf(report, figures, events));
  };
  Say("handed over {}{}", share(figures.handed_over),
      figures.causes.empty() ? "" : "; see `cellsync explain`");
  for (const TurnFigures::Cause& cause : figures.causes | std::views::take(kCausesShown))
    Say("              {}  {}", share(cause.events), Printable(cause.name));
  Say("turns       {}, for {} in all", Grouped(figures.turns), absl::FormatDuration(figures.took));
  for (const TurnFigures::Session& session : figures.sessions) {
    const std::optional<absl::Duration>& left = session.visitor.time_left;
    Say("              {} {}", Printable(Described(session)),
        left ? fmt::format("holds one, with {} left", absl::FormatDuration(*left))
             : "waits for one");
  }
}

std::string TurnsJson(const Report& report) {
  if (!report.turns) return "null";
  const TurnFigures& figures = *report.turns;
  std::vector<std::string> causes;
  for (const TurnFigures::Cause& cause : figures.causes)
    causes.push_back(fmt::format(R"({{"cause": {}, "events": {}, "share": {}}})",
                                 JsonString(cause.name), cause.events,
                                 ShareOf(report, figures, cause.events)));
  std::vector<std::string> sessions;
  for (const auto& [visitor, role, application] : figures.sessions) {
    sessions.push_back(fmt::format(
        R"({{"pid": {}, "role": {}, "application": {}, "seconds_left": {}}})", visitor.pid,
        JsonString(role), JsonString(application),
        visitor.time_left ? fmt::format("{}", absl::ToDoubleSeconds(*visitor.time_left)) : "null"));
  }
  return fmt::format(
      R"({{"count": {}, "seconds": {}, "handed_over": {}, "share": {}, "causes": [{}], "sessions": [{}]}})",
      figures.turns, absl::ToDoubleSeconds(figures.took), figures.handed_over,
      ShareOf(report, figures, figures.handed_over), fmt::join(causes, ", "),
      fmt::join(sessions, ", "));
}

void PrintFollowers(const Report& report) {
  TablePrinter table({{.name = "follower"},
                      {.name = "state"},
                      {.name = "position", .to_the_right = true},
                      {.name = "behind", .to_the_right = true},
                      {.name = "rows", .to_the_right = true},
                      {.name = "memory", .to_the_right = true},
                      {.name = "address"}});
  table.Add({"PostgreSQL", report.postgres_offset ? "ready" : "?", Shown(report.postgres_offset),
             Shown(Behind(report, report.postgres_offset)), "", "", ""});
  for (const Report::Server& server : report.servers) {
    table.Add({server.roles, server.state, Shown(server.offset),
               Shown(Behind(report, server.offset)), Shown(server.rows),
               server.bytes ? ByteSize(static_cast<double>(*server.bytes)) : "?", server.address});
  }
  table.Finish();
}

}  // namespace

void Trends::Add(const Report& report, absl::Duration elapsed) {
  if (report.seq && last_seq_) {
    Push(rates_, static_cast<int64_t>(static_cast<double>(*report.seq - *last_seq_) /
                                      absl::ToDoubleSeconds(elapsed - last_elapsed_)));
    Push(lags_, report.lag.value_or(0));
    Push(dirty_rows_, report.dirty_rows.value_or(0));
  }
  last_seq_ = report.seq;
  last_elapsed_ = elapsed;
}

void Trends::Print() const {
  if (rates_.empty()) return;
  PrintLine("");
  for (const auto& [name, trend] :
       {std::pair("events/s", &rates_), {"lag", &lags_}, {"dirty rows", &dirty_rows_}})
    Say("{:<11}{:>11}  {}", name, Grouped(trend->back()), Sparkline(*trend));
}

void PrintReport(const Config& config, const Report& report) {
  Say("{}: {}", config.group,
      report.problems.empty() ? "all is well" : Counted(std::ssize(report.problems), "problem"));
  for (const Status& problem : report.problems) Say("  ! {}", Printable(Message(problem)));
  PrintLine("");
  Say("active      {}", Daemons(report, true));
  Say("standby     {}", Daemons(report, false));
  Say("events      {} decided; lag {}", Shown(report.seq), Shown(report.lag));
  Say("dirty rows  {}{}", Shown(report.dirty_rows),
      report.dirty_rows > 0 ? ", the oldest for " + absl::FormatDuration(report.dirty_age) : "");
  Say("parked rows {}", Shown(report.parked_rows));
  if (!report.building.empty())
    Say("building    {}", Printable(fmt::format("{}", fmt::join(report.building, ", "))));
  if (report.turns) PrintTurns(report, *report.turns);
  PrintLine("");
  PrintFollowers(report);
}

std::string ReportJson(const Config& config, const Report& report) {
  std::vector<std::string> problems;
  for (const Status& problem : report.problems)
    problems.push_back(JsonString(ValidUtf8(Message(problem))));
  std::vector<std::string> standbys = DaemonNames(report, false);
  for (std::string& name : standbys) name = JsonString(name);
  const std::vector<std::string> active = DaemonNames(report, true);
  std::vector<std::string> partitions;
  for (const auto& [partition, lag] : report.lag_by_partition)
    partitions.push_back(fmt::format(R"({{"topic": {}, "partition": {}, "lag": {}}})",
                                     JsonString(partition.topic), partition.number, lag));
  std::vector<std::string> servers;
  for (const Report::Server& server : report.servers) {
    servers.push_back(fmt::format(
        R"({{"roles": {}, "address": {}, "state": "{}", "position": {}, "rows": {}, "bytes": {}}})",
        JsonString(server.roles), JsonString(server.address), server.state, AsJson(server.offset),
        AsJson(server.rows), AsJson(server.bytes)));
  }
  std::vector<std::string> building;
  for (const std::string& table : report.building) building.push_back(JsonString(table));
  return fmt::format(
      R"({{"pipeline": {}, "well": {}, "problems": [{}], "active": {}, "standby": [{}], "seq": {}, )"
      R"("lag": {}, "partitions": [{}], "dirty_rows": {}, "dirty_seconds": {}, "parked_rows": {}, )"
      R"("building": [{}], "turns": {}, "journal_position": {}, "postgres_position": {}, "redis": [{}]}})",
      JsonString(config.group), problems.empty(), fmt::join(problems, ", "),
      active.empty() ? "null" : JsonString(active[0]), fmt::join(standbys, ", "),
      AsJson(report.seq), AsJson(report.lag), fmt::join(partitions, ", "),
      AsJson(report.dirty_rows), absl::ToDoubleSeconds(report.dirty_age),
      AsJson(report.parked_rows), fmt::join(building, ", "), TurnsJson(report), AsJson(report.head),
      AsJson(report.postgres_offset), fmt::join(servers, ", "));
}

}  // namespace cellsync
