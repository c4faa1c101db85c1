// How a pipeline is doing, read from its stores alone, so that it needs no daemon.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "connectors/postgres/turn_figures.h"
#include "daemon/context/context.h"

namespace cellsync {

// What could not be read is unset.
struct Report {
  struct Server {
    std::string roles;
    std::string address;
    std::string state = "out of reach";
    std::optional<int64_t> offset{};
    std::optional<int64_t> rows{};  // A map or set counts once.
    std::optional<int64_t> bytes{};
  };

  std::vector<Status> problems;
  Value active;
  std::optional<std::vector<std::string>> standbys;
  std::optional<int64_t> seq;
  std::optional<int64_t> head;  // The journal's.
  std::optional<int64_t> lag;
  std::map<Partition, int64_t> lag_by_partition;
  std::optional<int64_t> dirty_rows;
  absl::Duration dirty_age;
  std::optional<int64_t> parked_rows;
  std::optional<TurnFigures> turns;
  std::optional<int64_t> postgres_offset;
  std::vector<Server> servers;
  std::vector<std::string> building;  // Tables.
};

// "session 4711 (role "support", application "psql")"
std::string Described(const TurnFigures::Session& session);

// A store that is out of reach is one of the problems. Only a bad configuration is an error.
Task<StatusOr<Report>> GatherReport(Context& context);

}  // namespace cellsync
