#include "tests/simulation/simulation.h"

#include <array>
#include <functional>
#include <list>

#include "daemon/recovery/change.h"
#include "daemon/recovery/replay.h"
#include "daemon/term/daemon.h"
#include "tests/simulation/referee.h"
#include "tests/unit/models.h"

namespace cellsync {
namespace {

constexpr absl::Duration kStorm = absl::Seconds(20);
constexpr absl::Duration kTimeToSettle = absl::Seconds(120);
constexpr int kEvents = 120;

Config RandomConfig(World& world) {
  Config config = FakeConfig(
      std::array{"abcd", "abcd", "aabc", "abac", "aaaa", "abcc", "abcb"}.at(world.Below(7)));
  config.batch_ops = 1 + world.Below(world.Below(2) == 0 ? 20 : 200);
  config.exec_time = absl::Microseconds(4 << world.Below(5));
  if (world.Below(4) == 0) config.remember = absl::Seconds(3);
  config.cache_bytes = world.Below(3) * 1000;
  config.dirty_bytes = 2000 << world.Below(10);
  config.journal_sizes = {.record_bytes = size_t{100} << world.Below(6),
                          .whole_row_bytes = 1024 * world.Below(2)};
  config.unread_bytes = 500 << world.Below(8);
  config.most_churn = 1 << world.Below(8);
  config.held_limits = {.bytes = size_t{500} << world.Below(6),
                        .ops = 1 + world.Below(30),
                        .worth_a_turn = 1 + world.Below(4)};
  config.flush_interval = world.UpTo(absl::Seconds(3));
  config.idle_flushes_per_second = world.Below(3) == 0 ? 10 : 0;
  if (world.Below(3) == 0) config.keep_journal = absl::Seconds(1);
  config.silence = absl::Milliseconds(250 << world.Below(3));
  const absl::Duration evict_after = absl::Milliseconds(world.Below(3) == 0 ? 3000 : 100);
  if (world.Below(2) == 0) {
    if (world.Below(8) != 0) config.evict_after["account"] = evict_after;
    if (world.Below(3) == 0) config.evict_after["guild"] = evict_after;
  }
  return config;
}

class Simulation {
 public:
  explicit Simulation(uint64_t seed)
      : world_(seed),
        config_(RandomConfig(world_)),
        servers_(world_, config_),
        referee_(world_, servers_) {}

  SimulationResult Run() {
    world_.one_fault_in = 40 << world_.Below(6);
    for (FakeRedisServer& redis : servers_.redis)
      redis.micros_for_command = static_cast<int64_t>(1 + world_.Below(2));
    if (!config_.evict_after.empty()) ArrangeForColdRows();
    for (size_t daemons = 1 + world_.Below(3); daemons > 0; --daemons) StartDaemon();
    // In bursts, so that batches have more than one event.
    for (int sent = 0; sent < kEvents;) {
      const absl::Duration start = world_.UpTo(kStorm);
      const absl::Duration spread = absl::Milliseconds(100) * static_cast<int64_t>(world_.Below(2));
      for (size_t burst = 1 + world_.Below(24); burst > 0; --burst, ++sent) {
        world_.At(start + world_.UpTo(spread), [this] { referee_.PublishOne(); });
      }
    }
    for (size_t sessions = world_.Below(2) * world_.Below(30); sessions > 0; --sessions)
      world_.At(world_.UpTo(kStorm), [this] { referee_.StartSession(); });
    for (size_t faults = world_.Below(25); faults > 0; --faults)
      world_.At(world_.UpTo(kStorm), [this] { Strike(); });
    for (size_t times = world_.Below(5); times > 0; --times)
      world_.At(world_.UpTo(kStorm), [this] { AskForMoves(); });
    for (size_t times = world_.Below(2) * world_.Below(5); times > 0; --times)
      world_.At(world_.UpTo(kStorm), [this] { ChangeTables(); });
    world_.RunUntil([] { return false; }, kStorm + absl::Seconds(1));
    world_.one_fault_in = 0;
    // Requests that are still on their way arrive first.
    world_.RunUntil([] { return false; }, absl::Seconds(10));
    Settle();
    servers_.redis[config_.topology.common].Expire();
    referee_.RepeatSome();
    Settle();
    ending_ = true;
    for (Host& host : hosts_) Crash(host);
    Require(world_.RunUntil([this] { return running_ == 0; }, kTimeToSettle));
    uint64_t loads = 0;
    uint64_t evictions = 0;
    uint64_t model_changes = 0;
    for (const Host& host : hosts_) {
      loads += host.connectors.metrics.loads;
      model_changes += host.connectors.metrics.model_changes;
      evictions += host.connectors.metrics.idle_evictions + host.connectors.metrics.early_evictions;
    }
    return {.failures = world_.failures,
            .trace = world_.TraceHash(),
            .terms = terms_,
            .partway_sightings = referee_.PartwaySightings(),
            .handed_over = referee_.HandedOver(),
            .visits = static_cast<int>(servers_.postgres.data->absorbed_visits.size()),
            .turns_written_again = servers_.postgres.turns.written_again,
            .loads = loads,
            .evictions = evictions,
            .model_changes = model_changes,
            .reads_of_facts = servers_.postgres.reads_of_facts,
            .has_stopped_for_lost_turn = has_stopped_for_lost_turn_};
  }

 private:
  // A process that runs a daemon or a replay.
  struct Host {
    Host(World& world, FakeServers& servers) : process(world), connectors(servers, process) {}

    Process process;
    FakeConnectors connectors;
    std::function<void()> abort;
    std::function<void()> stop;
    bool asked_to_stop = false;
  };

  void ArrangeForColdRows() {
    if (world_.Below(4) == 0)
      servers_.redis[world_.Below(servers_.redis.size())].most_keys = 8 + world_.Below(20);
    for (size_t wishes = world_.Below(30); wishes > 0; --wishes) {
      world_.At(world_.UpTo(kStorm), [this] {
        const std::string wish =
            fmt::format("{}:{}", world_.Below(3) == 0 ? "guild" : "account", world_.Below(9));
        servers_.redis[config_.topology.common].Write({"SADD", "cellsync::wanted", wish});
      });
    }
  }

  void Settle() {
    if (!world_.failures.empty()) return;
    if (!world_.RunUntil([this] { return has_stopped_for_lost_turn_ || referee_.Settled(); },
                         kTimeToSettle))
      return world_.Fail("the stores never settled");
    if (!has_stopped_for_lost_turn_) referee_.Judge();
  }

  Host& NewHost() {
    Host& host = hosts_.emplace_back(world_, servers_);
    host.process.before_step = [this, &host] {
      if (world_.Fault(20)) Crash(host);
      if (world_.Fault(20)) host.process.Pause(world_.UpTo(absl::Seconds(6)));
    };
    return host;
  }

  static void Crash(Host& host) {
    host.process.crashed = true;
    if (host.abort) host.abort();
  }

  void StartDaemon() {
    if (!ending_) RunDaemon(NewHost());
  }

  Detached RunDaemon(Host& host) {
    ++running_;
    const RoleListener count_terms = [this](Role role) { terms_ += role == Role::kActive ? 1 : 0; };
    Daemon daemon(host.process, host.connectors, config_, count_terms);
    host.abort = [&daemon] { daemon.Abort(OkStatus()); };
    host.stop = [&daemon] { daemon.Stop(); };
    const Status status = co_await daemon.Run();
    host.abort = host.stop = nullptr;
    const bool expected = host.process.crashed || (host.asked_to_stop && !IsUnsafe(status));
    // The journal has a part of a turn, and PostgreSQL has lost the rest. That is a stop by design.
    const bool lacks_rest = IsUnsafe(status) && servers_.postgres.turns.server > 1 &&
                            servers_.postgres.data->stored.turn &&
                            servers_.postgres.data->stored.turn->phase == Turn::Phase::kLost;
    has_stopped_for_lost_turn_ = has_stopped_for_lost_turn_ || lacks_rest;
    if (!expected && !has_stopped_for_lost_turn_)
      world_.Fail("a daemon exited: " + status.ToString());
    if (expected) world_.At(world_.UpTo(absl::Seconds(2)), [this] { StartDaemon(); });
    --running_;
  }

  static Task<Status> ReplayServer(Stores& stores, size_t server) {
    CO_ASSIGN_OR_RETURN(const Installation installation, co_await ReadInstallation(stores));
    const std::vector<size_t> servers = {server};
    const RebuildOptions options;
    const Status status = co_await Replay(stores, installation, servers, options);
    co_return status;
  }

  // It may fail, as it would for an operator, but whatever it leaves must be safe.
  Detached RunReplay(Host& host, size_t server) {
    ++running_;
    Scope scope(host.process);
    const auto stores = Stores::Open(host.connectors, scope, config_).value();
    host.abort = [&scope] { scope.End(OkStatus()); };
    const Status status = co_await scope.Run(ReplayServer(*stores, server));
    world_.Trace(status.ToString());
    host.abort = nullptr;
    --running_;
  }

  // As `migrate` does beside daemons.
  static Task<Status> Migrate(Stores& stores, Tenure& tenure, schema::Settings account,
                              Doubts doubts) {
    CO_RETURN_IF_ERROR(
        co_await tenure.Take(stores.scope, *stores.database, Tenure::Manner::kReplaceDaemon));
    stores.scope.Spawn(tenure.Keep(stores.scope, *stores.database));
    CO_ASSIGN_OR_RETURN(Installation current, co_await FindInstallation(stores));
    CO_ASSIGN_OR_RETURN(const auto journal, stores.connectors.NewJournalProducer(stores.scope));
    CO_RETURN_IF_ERROR(co_await ClaimAndFlush(stores, *journal, current));
    CO_RETURN_IF_ERROR(co_await LeaveOutSlowCells(stores, current));
    const RebuildOptions rebuilding;
    CO_RETURN_IF_ERROR(co_await MendFollowers(stores, current, rebuilding));
    schema::Schema next = current.described;
    *next.mutable_tables(0)->mutable_settings() = std::move(account);
    const ChangeOptions options{.is_by_owner = true, .doubts = std::move(doubts)};
    const Status status = co_await ChangeModel(stores, current, next, options);
    co_return status;
  }

  Detached RunMigrate(Host& host, schema::Settings account, Doubts doubts) {
    ++running_;
    Scope scope(host.process, Scope::Patience::kEndless);
    const auto stores = Stores::Open(host.connectors, scope, config_).value();
    Tenure tenure(host.process, host.connectors, config_.silence, "");
    host.abort = [&scope] { scope.End(OkStatus()); };
    Task<Status> migrating = Migrate(*stores, tenure, std::move(account), std::move(doubts));
    const Status status = co_await scope.Run(std::move(migrating));
    world_.Trace(status.ToString());
    host.abort = nullptr;
    --running_;
  }

  // No change alters what an event does.
  void ChangeTables() {
    FakePostgres& postgres = servers_.postgres;
    if (world_.Below(3) == 0) {
      // A higher number tells of a column that was dropped and added again.
      schema::Table& table =
          *postgres.catalog.value().mutable_tables(static_cast<int>(world_.Below(3)));
      table.mutable_columns(static_cast<int>(world_.Below(table.columns_size())))
          ->set_number(++postgres.alterations);
      return;
    }
    schema::Settings account = postgres.data->stored.schema.tables(0).settings();
    const bool is_counter = world_.Below(2) == 0;
    auto& groupings = is_counter ? *account.mutable_counters() : *account.mutable_indexes();
    if (groupings[0].name() == "added") {
      groupings.erase(groupings.begin());
    } else {
      schema::Settings::Grouping& added = *groupings.Add();
      added.set_name("added");
      added.add_by(world_.Below(2) == 0 ? "guild_id" : "name");
      // In first place, it gives the others other numbers.
      std::rotate(groupings.pointer_begin(), groupings.pointer_end() - 1, groupings.pointer_end());
    }
    Doubts doubts;
    if (world_.Below(4) == 0) doubts.tables = {SmallModel().tables[world_.Below(3)].sql_name};
    RunMigrate(NewHost(), std::move(account), std::move(doubts));
  }

  void TakeDown(bool& up) {
    up = false;
    world_.At(world_.UpTo(absl::Seconds(3)), [&up] { up = true; });
  }

  // The server misses some entries, and no daemon catches it up before the replay.
  void ReplayCommonBesideLateServer(FakeRedisServer& late) {
    late.up = false;
    world_.At(world_.UpTo(absl::Seconds(3)), [this, &late] {
      late.up = true;
      if (ending_) return;
      for (Host& host : hosts_) {
        if (host.stop) host.process.Pause(absl::Seconds(2));
      }
      RunReplay(NewHost(), config_.topology.common);
    });
  }

  void StrikeHost() {
    std::vector<Host*> alive;
    for (Host& host : hosts_) {
      if (host.stop && !host.process.crashed) alive.push_back(&host);
    }
    if (alive.empty()) return;
    Host& host = *alive[world_.Below(alive.size())];
    switch (world_.Below(3)) {
      case 0: return Crash(host);
      case 1: return host.process.Pause(world_.UpTo(absl::Seconds(6)));
      default:
        host.asked_to_stop = true;
        host.process.Post([&host] {
          if (host.stop) host.stop();
        });
    }
  }

  void RestorePostgres() {
    // A backup older than the journal is a stop by design.
    if (config_.keep_journal < absl::Hours(1)) return;
    // A failover loses only the last few commits.
    const size_t commits = referee_.Commits().size();
    const size_t lost = world_.Below(world_.Below(2) == 0 ? commits : std::min<size_t>(commits, 5));
    const auto& earlier = referee_.Commits()[commits - 1 - lost];
    // So is one from before a change of the model.
    if (earlier->stored.position.epoch != servers_.postgres.data->stored.position.epoch) return;
    servers_.postgres.data = earlier;
    ++servers_.postgres.turns.server;
  }

  // Buckets that have rows, or may get some.
  void AskForMoves() {
    WantedMoves& wanted = servers_.postgres.wanted_moves;
    wanted.rows_per_second = 100;
    for (size_t count = 1 + world_.Below(6); count > 0; --count) {
      const size_t bucket = BucketOf(SmallModel().tables[0], std::to_string(world_.Below(12)));
      wanted.cells[bucket] = SmallModel().cells[world_.Below(2)];
    }
  }

  void Strike() {
    const size_t server = world_.Below(servers_.redis.size());
    FakeRedisServer& redis = servers_.redis[server];
    switch (world_.Below(17)) {
      case 0: return redis.FlushAll();
      case 1: return redis.Replace({});
      case 2:
      case 3:
        return world_.At(world_.UpTo(absl::Seconds(3)),
                         [&redis, stale = redis.data] { redis.Replace(stale); });
      case 4:
      case 15:
      case 16: return TakeDown(redis.up);
      case 5: return TakeDown(servers_.postgres.up);
      case 6: return TakeDown(servers_.kafka.up);
      case 7: return RestorePostgres();
      case 8: servers_.postgres.lease = {}; return;
      case 9:
        if (world_.Below(2) == 0) return ReplayCommonBesideLateServer(redis);
        RunReplay(NewHost(), server);
        return;
      case 10:
      case 11: return servers_.redis[config_.topology.common].Expire();
      default: return StrikeHost();
    }
  }

  std::list<Host> hosts_;
  World world_;
  const Config config_;
  FakeServers servers_;
  Referee referee_;
  int running_ = 0;
  int terms_ = 0;
  bool ending_ = false;
  bool has_stopped_for_lost_turn_ = false;
};

}  // namespace

SimulationResult Simulate(uint64_t seed) { return Simulation(seed).Run(); }

}  // namespace cellsync
