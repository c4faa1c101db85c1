#include "tests/contract/rig.h"

#include "daemon/commands/commands.h"
#include "tests/fakes/fake_servers.h"

namespace cellsync {
namespace {

constexpr MigrateOptions kAsUsual;

class FakeRig final : public Rig {
 public:
  Runtime& Clock() override { return process_; }
  Connectors& Servers() override { return connectors_; }
  const Config& Settings() override { return config_; }

  void Run(Task<Status> task) override {
    const auto result = Start(process_, std::move(task));
    Require(world_.RunUntil([&] { return result.IsSet(); }, absl::Minutes(1)));
  }

 private:
  World world_{1};
  const Config config_ = FakeConfig();
  Process process_{world_};
  FakeServers servers_{world_, config_};
  FakeConnectors connectors_{servers_, process_};
};

class RealRig final : public Rig {
 public:
  RealRig() {
    Execute(fmt::format(R"(
      CREATE SCHEMA {0}; SET search_path = {0};
      CREATE TABLE guild (id int PRIMARY KEY, motto text, fame int);
      CREATE TABLE account (id bigserial PRIMARY KEY, name text UNIQUE, gold bigint NOT NULL DEFAULT 0 CHECK (gold >= 0),
                            guild_id int REFERENCES guild ON DELETE SET NULL);
      CREATE TABLE item (account_id bigint REFERENCES account ON DELETE CASCADE, kind text, quantity int NOT NULL,
                         PRIMARY KEY (account_id, kind)))",
                        name_));
    if (const Status status = loop_.Run(MigrateCommand(context_, kAsUsual)); !status.ok())
      throw std::runtime_error(status.ToString());
    Require(loop_.Run(context_.tenure.GiveUp()).ok());
  }

  ~RealRig() override {
    const auto drop = [this](Sql& sql) { return sql.Do("DROP SCHEMA " + name_ + " CASCADE"); };
    loop_.Run(context_.scope.Run(context_.WithSql(drop))).IgnoreError();
  }

  Runtime& Clock() override { return loop_; }
  Connectors& Servers() override { return context_.connectors; }
  const Config& Settings() override { return config_; }
  void Run(Task<Status> task) override { Require(loop_.Run(std::move(task)).ok()); }

 private:
  Config ReadConfig() const {
    const auto config = ParseConfig(fmt::format(R"(
      kafka = {{ brokers = "${{CELLSYNC_KAFKA}}", topics = ["{0}"], group = "{0}" }}
      postgres = {{ url = "${{CELLSYNC_POSTGRES}}", schema = "{0}" }}
      redis = {{ common = "${{CELLSYNC_COMMON}}", cells = {{ 1 = "${{CELLSYNC_CELL1}}", 2 = "${{CELLSYNC_CELL2}}" }}, prefix = "{0}" }}
      [tables]
      account = {{ source = "{0}.account", counters.guild_gold = {{ by = "guild_id", sum = "gold" }} }}
      guild = {{ source = "{0}.guild" }}
      item = {{ source = "{0}.item", layout = "map", owner = "account" }})",
                                                name_),
                                    "contract.toml");
    if (!config.ok()) throw std::runtime_error(config.status().ToString());
    return *config;
  }

  void Execute(const std::string& statements) {
    const Status status = loop_.Run(context_.WithSql([&](Sql& sql) { return sql.Do(statements); }));
    if (!status.ok()) throw std::runtime_error(status.ToString());
  }

  Loop loop_;
  const std::string name_ = fmt::format("contract{}", loop_.Random());
  const Config config_ = ReadConfig();
  Context context_{loop_, config_, false};
};

}  // namespace

std::unique_ptr<Rig> NewFakeRig() { return std::make_unique<FakeRig>(); }
std::unique_ptr<Rig> NewRealRig() { return std::make_unique<RealRig>(); }

}  // namespace cellsync
