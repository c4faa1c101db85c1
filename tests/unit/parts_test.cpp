#include "core/journal/parts.h"

#include <gmock/gmock.h>

#include "core/journal/codec.h"
#include "core/plan/part_size.h"
#include "tests/unit/planning.h"

namespace cellsync {
namespace {

std::string Gold(size_t account, size_t amount) {
  return fmt::format(R"({{"op": "upsert", "table": "account", "key": {}, "incr": {{"gold": {}}}}})",
                     account, amount);
}

std::string Rename(size_t account, std::string_view name) {
  return fmt::format(R"({{"op": "update", "table": "account", "key": {}, "set": {{"name": {}}}}})",
                     account, name);
}

class Parts : public testing::Test {
 protected:
  static constexpr size_t kAccounts = 100;

  Parts() {
    std::vector<std::string> sign_ups;
    for (size_t account = 1; account <= kAccounts; ++account) sign_ups.push_back(Gold(account, 0));
    sign_ups.push_back(Rename(1, R"("ann")"));
    planning.Plan(sign_ups);
    planning.part_weight = 12;  // Four accounts.
  }

  // The later the account, the less gold it gets.
  static std::vector<std::string> GoldForAll() {
    std::vector<std::string> events;
    for (size_t account = 1; account <= kAccounts; ++account)
      events.push_back(Gold(account, 1000 - account));
    return events;
  }

  static uint32_t PartOf(const Entry& entry, size_t account) {
    return std::ranges::find(entry.changes, std::to_string(account), &Change::key)->part;
  }

  Planning planning;
};

TEST_F(Parts, FollowTheOrderOfASortedIndex) {
  const Entry entry = planning.Plan(GoldForAll());
  ASSERT_EQ(entry.parts, 25U);
  for (size_t account = 1; account <= kAccounts; ++account)
    EXPECT_EQ(PartOf(entry, account), (kAccounts - account) / 4);
}

TEST_F(Parts, KeepTiedEventsTogether) {
  std::vector<std::string> events = GoldForAll();
  std::vector<uint64_t> keys(events.size());
  keys[10 - 1] = keys[90 - 1] = 7;
  events.push_back(fmt::format(R"({{"ops": [{}, {}]}})", Gold(20, 1), Gold(80, 1)));
  const Entry entry = planning.Plan(events, keys);
  EXPECT_EQ(PartOf(entry, 10), PartOf(entry, 90)) << "one Kafka key";
  EXPECT_EQ(PartOf(entry, 20), PartOf(entry, 80)) << "one event";
  EXPECT_NE(PartOf(entry, 30), PartOf(entry, 70));
}

TEST_F(Parts, HandAUniqueValueOverWithinOne) {
  planning.part_weight = 15;
  std::vector<std::string> events = GoldForAll();
  events.push_back(Rename(1, "null"));
  events.push_back(Rename(99, R"("ann")"));
  const Entry entry = planning.Plan(events);
  ASSERT_EQ(entry.seq, 2 * kAccounts + 3);
  EXPECT_EQ(PartOf(entry, 1), PartOf(entry, 99));
}

TEST_F(Parts, ShowAnOpThatChangesNothingOnlyWithTheEventThatDidItsWork) {
  const auto set_gold = [](size_t account, size_t gold) {
    return fmt::format(
        R"({{"op": "update", "table": "account", "key": {}, "set": {{"gold": {}}}}})", account,
        gold);
  };
  std::vector<std::string> events;
  for (size_t account = 2; account < kAccounts; ++account)
    events.push_back(set_gold(account, account));
  events.push_back(fmt::format(R"({{"ops": [{}, {}]}})", set_gold(90, 90), set_gold(1, 1)));
  const Entry entry = planning.Plan(events);
  EXPECT_EQ(PartOf(entry, 1), PartOf(entry, 90));
}

TEST_F(Parts, AHotRowIsMergedAndEndsNoEntry) {
  const Entry entry = planning.Plan(std::vector(1000, Gold(1, 1)));
  EXPECT_EQ(entry.changes.size(), 1U);
  EXPECT_EQ(entry.merged, 999U);
}

TEST_F(Parts, AnEntryEndsWhenTiedEventsFillOne) {
  const Entry entry = planning.Plan(GoldForAll(), std::vector<uint64_t>(kAccounts, 7));
  EXPECT_EQ(entry.parts, 1U);
  EXPECT_EQ(entry.changes.size(), 4U);
}

TEST_F(Parts, AreTheSameWhenReadFromTheJournal) {
  const Entry entry = planning.Plan(GoldForAll());
  const Entry decoded = DecodeEntry(SmallModel(), EncodeEntry(SmallModel(), entry, 1024)).value();
  ASSERT_EQ(decoded.parts, entry.parts);
  for (size_t account = 1; account <= kAccounts; ++account)
    EXPECT_EQ(PartOf(decoded, account), PartOf(entry, account));
}

TEST(Position, PartwayThroughAnEntryReadsBackAndIsInOrder) {
  auto entry = std::make_shared<Entry>();
  entry->parts = 3;
  const Step step{
      .from = {.offset = 5, .entry = 1}, .to = {.offset = 9, .entry = 2}, .entry = entry};
  EXPECT_EQ(step.After(0), step.from);
  EXPECT_EQ(step.After(3), step.to);
  for (uint32_t parts = 1; parts <= 3; ++parts) {
    EXPECT_EQ(Position::Parse(step.After(parts).Text()), step.After(parts));
    EXPECT_TRUE(step.After(parts).Covers(step.After(parts - 1)));
    EXPECT_FALSE(step.After(parts - 1).Covers(step.After(parts)));
  }
}

TEST(PartSize, SettlesWhereTheSlowestServerTakesItsTime) {
  PartSize size(2, absl::Milliseconds(2));
  for (const int micros_each : {10, 1}) {
    for (int parts = 0; parts < 500; ++parts) {
      const size_t weight = size.Weight();
      size.Saw(0, weight, absl::Microseconds(micros_each * weight));
      size.Saw(1, weight, absl::ZeroDuration());
    }
    EXPECT_NEAR(static_cast<double>(size.Weight()), 2000.0 / micros_each, 5);
  }
  size.Saw(0, size.Weight(), absl::Seconds(10));
  EXPECT_GT(size.Weight(), 1500U) << "one stall is not believed";
}

}  // namespace
}  // namespace cellsync
