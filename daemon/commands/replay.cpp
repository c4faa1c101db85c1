#include "daemon/recovery/replay.h"

#include <map>
#include <numeric>

#include "daemon/commands/commands.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

StatusOr<std::vector<size_t>> ServersNamed(const Topology& topology,
                                           const std::vector<std::string>& roles) {
  std::map<std::string, size_t> known = {{"common", topology.common}, {"finder", topology.finder}};
  for (const auto& [name, cell] : topology.cells) known[name] = cell.server;
  std::vector<size_t> servers(roles.empty() ? topology.servers : 0);
  std::iota(servers.begin(), servers.end(), 0);
  for (const std::string& role : roles) {
    if (!known.contains(role))
      return Invalid("there is no role {}; a role is common, finder or a cell's name",
                     Quoted(role));
    servers.push_back(known[role]);
  }
  return servers;
}

}  // namespace

Task<Status> ReplayCommand(Context& context, const std::vector<std::string>& roles) {
  CO_ASSIGN_OR_RETURN(const auto servers, ServersNamed(context.config.topology, roles));
  CO_ASSIGN_OR_RETURN(Stores* const stores, context.OpenStores());
  CO_ASSIGN_OR_RETURN(const Installation installation, co_await ReadInstallation(*stores));
  ProgressBar bar("Replaying", "row");
  const RebuildOptions options{
      .on_progress = [&](int64_t rows, int64_t expected) { bar.Show(rows, expected); }};
  CO_RETURN_IF_ERROR(co_await Replay(*stores, installation, servers, options));
  PrintLine(context.json ? fmt::format(R"({{"rows": {}}})", bar.Done())
                         : fmt::format("Replayed {}.", Counted(bar.Done(), "row")));
  co_return OkStatus();
}

}  // namespace cellsync
