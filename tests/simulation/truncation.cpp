#include <fmt/format.h>

#include <algorithm>

#include "daemon/term/daemon.h"
#include "tests/fakes/fake_servers.h"
#include "tests/simulation/simulation.h"

namespace cellsync {
namespace {

constexpr absl::Duration kPublishing = absl::Seconds(8);
constexpr size_t kGuildTable = 1;  // The table's number.

Config ConfigForTruncation(World& world) {
  Config config = FakeConfig();
  config.batch_ops = 1 + world.Below(10);
  config.unread_bytes = 500 << world.Below(5);
  config.flush_interval = world.UpTo(absl::Seconds(1));
  return config;
}

// Each event inserts the guild whose id is its offset, and says in the motto which log it is from.
class Truncation {
 public:
  explicit Truncation(uint64_t seed) : world_(seed), config_(ConfigForTruncation(world_)) {}

  SimulationResult Run() {
    world_.one_fault_in = 40 << world_.Below(6);
    for (int i = 0; i < 40; ++i) world_.At(world_.UpTo(kPublishing), [this] { Publish(); });
    world_.At(world_.UpTo(kPublishing), [this] { CutShort(); });
    Daemon daemon(process_, connectors_, config_, [](Role) {});
    const Future<Status> ending = Start(process_, daemon.Run());
    world_.RunUntil([] { return false; }, kPublishing);
    world_.one_fault_in = 0;
    world_.RunUntil([&] { return ending.IsSet(); }, absl::Seconds(60));
    const bool has_stopped = ending.IsSet();
    daemon.Abort(OkStatus());
    Require(world_.RunUntil([&] { return ending.IsSet(); }, absl::Seconds(60)));
    if (has_stopped && !IsUnsafe(ending.await_resume()))
      world_.Fail("the daemon exited, but not for a gap");
    Judge(has_stopped);
    return {.failures = world_.failures, .trace = world_.TraceHash(), .terms = has_stopped ? 0 : 1};
  }

 private:
  size_t End() const { return servers_.kafka.topics.at("events")[0].records.size(); }

  void Publish() {
    servers_.kafka.Append(
        "events", 0,
        fmt::format(R"({{"op": "insert", "table": "guild", "set": {{"id": {}, "motto": "{}"}}}})",
                    End(), cut_at_ ? "new" : "old"));
  }

  void CutShort() {
    cut_at_ = End() - world_.Below(std::min<size_t>(End(), 3) + 1);
    servers_.kafka.Truncate("events", 0, *cut_at_);
    for (size_t count = world_.Below(8); count > 0; --count) Publish();
  }

  // The daemon stops if and only if it has applied an event that is gone, and then applies no new
  // one.
  void Judge(bool has_stopped) {
    const auto& guilds = servers_.postgres.data->tables[kGuildTable];
    bool has_lost = false;
    bool has_new = false;
    for (const auto& [key, row] : guilds) {
      has_new = has_new || row[1] == "new";
      has_lost = has_lost || (row[1] == "old" && ToNumber<size_t>(key) >= cut_at_);
    }
    if (has_lost && has_new) world_.Fail("events were skipped");
    if (has_lost != has_stopped)
      world_.Fail(has_lost ? "the daemon did not stop" : "the daemon stopped for nothing");
    if (!has_stopped && guilds.size() != End()) world_.Fail("not every event was applied");
  }

  World world_;
  const Config config_;
  Process process_{world_};
  FakeServers servers_{world_, config_};
  FakeConnectors connectors_{servers_, process_};
  std::optional<size_t> cut_at_;
};

}  // namespace

SimulationResult SimulateTruncation(uint64_t seed) { return Truncation(seed).Run(); }

}  // namespace cellsync
