#include "config/config.h"

#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include <cstdlib>

namespace cellsync {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* kClean = R"([kafka]
brokers = "localhost:9092"
topics = ["events"]
group = "game"
[postgres]
url = "postgresql:///game"
flush_interval = "2s"
[redis]
common = "redis://me:s%40fe@[::1]:7000/2"
cells = { 1 = "redis://one", 2 = "redis://one:6379" }
[tables.account]
indexes.by_gold = { order = "gold" }
)";

StatusOr<Config> With(const std::string& from, const std::string& to) {
  return ParseConfig(absl::StrReplaceAll(kClean, {{from, to}}), "game.toml");
}

std::string ErrorWith(const std::string& from, const std::string& to) {
  return std::string(Message(With(from, to).status()));
}

TEST(Config, ReadsAddressesAndSharesServers) {
  const auto config = ParseConfig(kClean, "game.toml");
  ASSERT_TRUE(config.ok()) << config.status();
  EXPECT_EQ(config->flush_interval, absl::Seconds(2));
  ASSERT_EQ(config->servers.size(), 2U);
  EXPECT_EQ(config->servers[0].password, "s@fe");
  EXPECT_EQ(config->servers[0].Text(), "redis://[::1]:7000/2");
  EXPECT_EQ(config->topology.RolesOf(0), "common,finder");
  EXPECT_EQ(config->topology.RolesOf(1), "1,2");
}

TEST(Config, ReadsAFileAsWindowsSavesIt) {
  std::string saved = "\xEF\xBB\xBF" + absl::StrReplaceAll(kClean, {{"\n", "\r\n\r\n"}});
  saved.resize(saved.size() - 4);
  const auto config = ParseConfig(saved, "game.toml");
  ASSERT_TRUE(config.ok()) << config.status();
  EXPECT_EQ(config->wanted.DebugString(), ParseConfig(kClean, "game.toml")->wanted.DebugString());
}

TEST(Config, TakesVariablesFromTheEnvironment) {
  setenv("CELLSYNC_TEST_HOST", "broker", 1);
  EXPECT_EQ(With("localhost", "${CELLSYNC_TEST_HOST}")->brokers, "broker:9092");
  EXPECT_EQ(With("localhost", "$${kept}")->brokers, "${kept}:9092");
  EXPECT_EQ(
      ErrorWith("localhost", "${CELLSYNC_UNSET}"),
      "game.toml:2: kafka.brokers needs the environment variable CELLSYNC_UNSET, which is not set");
}

TEST(Config, ErrorsGiveFileLineAndCause) {
  EXPECT_EQ(ErrorWith("flush_interval", "flush_intervall"),
            R"(game.toml:7: unknown key "flush_intervall"; did you mean "flush_interval"?)");
  EXPECT_THAT(ErrorWith("order", "ordre"), HasSubstr(R"(game.toml:12: unknown key "ordre")"));
  EXPECT_THAT(ErrorWith(R"("2s")", "2"),
              HasSubstr("game.toml:7: postgres.flush_interval must be a length of time"));
  EXPECT_THAT(ErrorWith(R"("game")", "7"), HasSubstr("game.toml:4: kafka.group must be a string"));
  EXPECT_THAT(ErrorWith(R"(group = "game")", ""), HasSubstr("game.toml:1: kafka.group is missing"));
  EXPECT_THAT(ErrorWith("[redis]", "[redis"), HasSubstr("game.toml:8: "));
  EXPECT_THAT(ErrorWith("tables.account", R"(tables."a:b")"),
              HasSubstr("game.toml:11: tables.a:b is not a usable name"));
}

TEST(Config, RefusesEndlessNesting) {
  const std::string key = absl::StrReplaceAll(std::string(500'000, 'a'), {{"a", "a."}});
  EXPECT_THAT(ErrorWith("indexes.", key), HasSubstr("game.toml:12: "));
  EXPECT_THAT(ErrorWith(R"("gold")", std::string(500'000, '[')), HasSubstr("game.toml:12: "));
}

TEST(Config, ErrorsNeverRepeatAPassword) {
  for (const char* broken :
       {R"("http://:hunter2@host")", R"("redis://:hunter2/x@host")", R"("redis://:a"hunter2@host")",
        "redis://:hunter2@host", "truehunter2"}) {
    const std::string error = ErrorWith(R"("redis://me:s%40fe@[::1]:7000/2")", broken);
    EXPECT_THAT(error, HasSubstr("game.toml:9: "));
    EXPECT_THAT(error, Not(HasSubstr("hunter2")));
  }
}

TEST(Config, ReadsLengthsOfTime) {
  EXPECT_EQ(*ParseDuration("30d"), absl::Hours(720));
  EXPECT_EQ(*ParseDuration("1h30m"), absl::Minutes(90));
  for (const char* bad : {"", "5", "-1s", "inf", "1h2d", "d"})
    EXPECT_FALSE(ParseDuration(bad).ok()) << bad;
}

}  // namespace
}  // namespace cellsync
