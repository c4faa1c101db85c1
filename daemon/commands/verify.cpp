#include <set>

#include "connectors/postgres/parked_rows.h"
#include "daemon/commands/commands.h"
#include "daemon/recovery/replay.h"
#include "daemon/takeover/epoch.h"
#include "daemon/terminal/output.h"
#include "daemon/verifying/verifier.h"

namespace cellsync {
namespace {

struct Findings {
  int64_t rows = 0;
  int64_t differences = 0;
  std::set<size_t> servers;
};

void Print(const Context& context, const Difference& difference) {
  const std::string roles = context.config.topology.RolesOf(difference.server);
  const Atom& atom = difference.atom;
  if (context.json) {
    const auto json = [](const Value& value) {
      return value ? JsonString(Printable(*value)) : "null";
    };
    Say(R"({{"server": {}, "key": {}, "member": {}, "expected": {}, "found": {}}})", json(roles),
        json(atom.key), json(atom.shape == Atom::Shape::kString ? Value() : atom.member),
        json(difference.expected), json(difference.found));
    return;
  }
  const auto shown = [&](const Value& value) {
    return !value                                              ? "absent"
           : atom.shape == Atom::Shape::kSet && value->empty() ? "present"
                                                               : Quoted(*value);
  };
  const std::string member = atom.shape == Atom::Shape::kString ? "" : " " + Quoted(atom.member);
  PrintLine(Printable(fmt::format("{}> {}{} is {}, and should be {}", roles, atom.key, member,
                                  shown(difference.found), shown(difference.expected))));
}

Task<StatusOr<Findings>> Compare(Context& context, Stores& stores,
                                 const Installation& installation) {
  Findings findings;
  ProgressBar bar("Verifying", "row");
  const auto count = [&](size_t server) {
    ++findings.differences;
    findings.servers.insert(server);
  };
  const VerifyListener listener{
      .on_difference =
          [&](const Difference& difference) {
            count(difference.server);
            Print(context, difference);
          },
      .on_unusable =
          [&](size_t server) {
            count(server);
            PrintLine(context.json
                          ? fmt::format(R"({{"server": {}, "ready": false}})",
                                        JsonString(context.config.topology.RolesOf(server)))
                          : fmt::format("{} is empty, being rebuilt, or behind PostgreSQL",
                                        stores.followers[server]->Name()));
          },
      .on_progress = [&](int64_t rows, int64_t expected) { bar.Show(rows, expected); }};
  CO_RETURN_IF_ERROR(co_await Verify(stores, installation, listener));
  findings.rows = bar.Done();
  co_return findings;
}

}  // namespace

Task<Status> VerifyCommand(Context& context, bool repair) {
  CO_ASSIGN_OR_RETURN(Stores* const stores, context.OpenStores());
  CO_RETURN_IF_ERROR(co_await AwaitBuilt(context));
  CO_ASSIGN_OR_RETURN(const Installation installation, co_await ReadInstallation(*stores));
  CO_ASSIGN_OR_RETURN(Findings findings, co_await Compare(context, *stores, installation));
  if (repair && findings.differences > 0) {
    // Whole servers: that also makes the daemon drop what it has read from them.
    const std::vector<size_t> servers(findings.servers.begin(), findings.servers.end());
    PrintNote(fmt::format("Rebuilding {}.", Counted(std::ssize(servers), "server")));
    const RebuildOptions options;
    CO_RETURN_IF_ERROR(co_await Replay(*stores, installation, servers, options));
    CO_ASSIGN_OR_RETURN(findings, co_await Compare(context, *stores, installation));
  }
  CO_ASSIGN_OR_RETURN(const int64_t parked, co_await context.WithSql(&CountParked));
  if (context.json)
    Say(R"({{"rows": {}, "differences": {}, "parked": {}}})", findings.rows, findings.differences,
        parked);
  if (findings.differences > 0)
    co_return AnswerIsNo("{}; `cellsync verify --repair` mends Redis",
                         Counted(findings.differences, "difference"));
  CO_RETURN_IF_ERROR(NoneParked(parked));
  if (!context.json) Say("Redis agrees with PostgreSQL on {}.", Counted(findings.rows, "row"));
  co_return OkStatus();
}

}  // namespace cellsync
