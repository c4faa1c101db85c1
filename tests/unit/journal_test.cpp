#include <gmock/gmock.h>

#include <array>

#include "core/journal/chain.h"
#include "core/journal/codec.h"
#include "core/journal/journal.pb.h"
#include "core/journal/omitted.h"
#include "core/placement/placement.h"
#include "tests/unit/planning.h"

namespace cellsync {
namespace {

constexpr Position kStart{
    .installation = 1, .epoch = 2, .offset = 0, .claim = 10, .number = 0, .entry = 100};

Entry BusyEntry() {
  return Planning().Plan(
      {R"({"op": "insert", "table": "guild", "set": {"id": 7}})",
       R"({"id": "a", "op": "insert", "table": "account", "set": {"name": "", "gold": 5, "guild_id": 7}})",
       R"({"id": "a"})", R"({"op": "delete", "table": "guild", "key": 7})", "broken"});
}

class ChainTest : public testing::Test {
 protected:
  ChainTest() { Feed({ClaimRecord(1, 10)}); }

  // Returns the number of entries that counted.
  int Feed(const std::vector<std::string>& records) {
    int entries = 0;
    for (const std::string& bytes : records) {
      const auto step = chain.Feed({.offset = offset++, .bytes = bytes});
      status.Update(step.status());
      if (step.ok() && *step && (*step)->entry) ++entries;
    }
    return entries;
  }

  Chain chain{SmallModel(), kStart};
  int64_t offset = 0;
  Status status;
};

TEST_F(ChainTest, AnEntryCountsWithItsLastRecord) {
  const Framed framed = FrameEntry(SmallModel(), BusyEntry(), 101, kStart, {.record_bytes = 50});
  ASSERT_GT(framed.records.size(), 2U);
  EXPECT_EQ(Feed({framed.records.begin(), framed.records.end() - 1}), 0);
  EXPECT_EQ(chain.Reached(), kStart);
  EXPECT_EQ(Feed({framed.records.back()}), 1);
  EXPECT_EQ(chain.Reached(), framed.to);
}

TEST_F(ChainTest, NothingOfAnEarlierTermCountsAfterAClaim) {
  const Framed late = FrameEntry(SmallModel(), BusyEntry(), 101, kStart, {.record_bytes = 50});
  Feed({late.records[0], ClaimRecord(1, 11)});
  EXPECT_EQ(Feed({late.records.begin() + 1, late.records.end()}), 0);
  EXPECT_EQ(Feed(FrameEntry(SmallModel(), BusyEntry(), 102, chain.Reached()).records), 1);
  EXPECT_TRUE(status.ok());
}

TEST_F(ChainTest, OnlyTheTermsNextRecordCounts) {
  const Framed first = FrameEntry(SmallModel(), BusyEntry(), 101, kStart);
  const Framed second = FrameEntry(SmallModel(), BusyEntry(), 102, first.to);
  EXPECT_EQ(Feed(second.records), 0);
  EXPECT_EQ(Feed({"not ours", first.records[0], first.records[0]}), 1);
  EXPECT_TRUE(status.ok());
}

TEST_F(ChainTest, AnEntryPlannedOnAnotherBreaksTheChain) {
  Position elsewhere = kStart;
  elsewhere.entry = 999;
  Feed(FrameEntry(SmallModel(), BusyEntry(), 101, elsewhere).records);
  EXPECT_TRUE(absl::IsDataLoss(status));
}

TEST_F(ChainTest, ANewerFormatIsRefused) {
  journal::Record record;
  ASSERT_TRUE(record.ParseFromString(ClaimRecord(1, 11)));
  record.set_format(3);
  Feed({record.SerializeAsString()});
  EXPECT_TRUE(IsUnsafe(status));
}

TEST(Chain, AnotherRecordAtThePositionBreaksTheChain) {
  Chain chain(SmallModel(), kStart);
  EXPECT_TRUE(absl::IsDataLoss(chain.Feed({.offset = 0, .bytes = ClaimRecord(1, 11)}).status()));
}

TEST(Codec, KeepsEveryChange) {
  const Entry entry = BusyEntry();
  const auto decoded = DecodeEntry(SmallModel(), EncodeEntry(SmallModel(), entry, 1024));
  ASSERT_TRUE(decoded.ok());
  EXPECT_EQ(EncodeEntry(SmallModel(), *decoded, 1024), EncodeEntry(SmallModel(), entry, 1024));
  ASSERT_EQ(decoded->changes.size(), 4U);
  EXPECT_TRUE(decoded->changes[3].cascaded);
  EXPECT_EQ(decoded->changes[3].before.Unpacked(), (Row{"1", "", "5", "7"}));
  EXPECT_EQ(decoded->changes[3].after.Unpacked(), (Row{"1", "", "5", std::nullopt}));
  EXPECT_EQ(decoded->repeated.at(0).outcome, decoded->outcomes.at(0).outcome);
  EXPECT_EQ(decoded->rejected.at(0).payload, "broken");
}

TEST(Codec, OmitsWhatALargeRowKeeps) {
  const std::string motto(100'000, 'x');
  Planning planning;
  planning.Plan({fmt::format(
      R"({{"op": "upsert", "table": "guild", "key": 7, "set": {{"motto": "{}"}}}})", motto)});
  const Entry entry =
      planning.Plan({R"({"op": "update", "table": "guild", "key": 7, "set": {"fame": 1}})"});
  const std::string bytes = EncodeEntry(SmallModel(), entry, JournalSizes().whole_row_bytes);
  EXPECT_LT(bytes.size(), 100U);
  const Entry filled = Filled(SmallModel(), DecodeEntry(SmallModel(), bytes).value(),
                              [&](const Change&) { return entry.changes[0].before; });
  EXPECT_EQ(filled.changes.at(0).before.Unpacked(), (Row{"7", motto, std::nullopt}));
  EXPECT_EQ(filled.changes.at(0).after.Unpacked(), (Row{"7", motto, "1"}));
}

TEST(Placement, SpreadsCountedKeysEvenly) {
  std::array<int, 3> rows{};
  for (int key = 0; key < 30'000; ++key)
    ++rows.at(BucketOf(SmallModel().tables[0], std::to_string(key)) % 3);
  EXPECT_THAT(rows, testing::Each(testing::AllOf(testing::Gt(9700), testing::Lt(10'300))));
}

}  // namespace
}  // namespace cellsync
