#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/unit/planning.h"

namespace cellsync {
namespace {

using testing::HasSubstr;

TEST(Planner, FindsTheReadsOfAWholeBatchInAFewRounds) {
  std::vector<std::string> sign_ups;
  sign_ups.reserve(1000);
  for (int i = 0; i < 1000; ++i) {
    sign_ups.push_back(
        fmt::format(R"({{"ops": [{{"op": "insert", "table": "account", "set": {{"name": "n{}"}}}},
      {{"op": "insert", "table": "item", "set": {{"kind": "sword", "quantity": 1}}, "ref": {{"account_id": 0}}}}]}})",
                    i));
  }
  Planning planning;
  const Entry entry = planning.Plan(sign_ups);
  EXPECT_EQ(entry.changes.size(), 2000U);
  EXPECT_EQ(entry.sequences.at(0), 1000);
  EXPECT_EQ(planning.Rounds(), 2) << "the names, and then the items of the new ids";
}

TEST(Planner, TakesARejectedEventBackWhole) {
  Planning planning;
  const Entry entry = planning.Plan(
      {R"({"ops": [{"op": "insert", "table": "account", "set": {"name": "ann"}}, {"op": "update", "table": "account", "key": 1, "incr": {"gold": -1}}]})",
       R"({"id": "x", "op": "insert", "table": "account", "set": {"name": "ann"}})"});
  ASSERT_EQ(entry.rejected.size(), 1U);
  EXPECT_EQ(entry.rejected[0].code, "check");
  ASSERT_EQ(entry.changes.size(), 1U);
  EXPECT_EQ(entry.outcomes.at(0).outcome, R"({"status": "applied", "seq": 2, "keys": [1]})");
}

TEST(Planner, ForgetsIdsAsFastAsAFloodBringsThem) {
  constexpr size_t kBatch = 5000;
  const auto flood = [](std::string_view prefix) {
    std::vector<std::string> events;
    events.reserve(kBatch);
    for (size_t i = 0; i < kBatch; ++i) {
      events.push_back(fmt::format(
          R"({{"id": "{}{}", "op": "delete", "table": "account", "key": 1}})", prefix, i));
    }
    return events;
  };
  Planning planning(SmallModel(),
                    4 * kBatch);  // With its id and its index, each counts as four ops.
  planning.Forget(planning.Plan(flood("old")).outcomes);
  const Entry entry = planning.Plan(flood("new"));
  EXPECT_EQ(entry.outcomes.size(), kBatch);
  EXPECT_EQ(entry.forgotten.size(), kBatch);
}

TEST(Facts, KeepsChangesUntilEveryFollowerHasThem) {
  Facts facts(SmallModel(), 0);
  const FactId id = FactId::Of(FactId::Kind::kId, 0, 0, "x");
  facts.BeginEntry(0);
  facts.Put(id, TextFact("new"));
  for (int i = 0; i < 3; ++i) facts.BeginEntry(0);
  EXPECT_EQ(facts.GetText(id), "new");
  for (int i = 0; i < 2; ++i) facts.BeginEntry(1);
  EXPECT_EQ(facts.Bytes(), 0U);
  EXPECT_EQ(facts.GetText(id), std::nullopt);
  EXPECT_EQ(facts.TakeReads().size(), 1U);
}

TEST(Facts, AsksForFewerRowsOnceTheyTurnOutLarge) {
  Facts facts(SmallModel(), 0);
  const auto ask = [&] {
    for (int key = 0; key < 1000; ++key)
      facts.Get(FactRef::OfRow(SmallModel().tables[0], std::to_string(key)));
    return facts.TakeReads();
  };
  for (const Read& read : ask()) facts.LearnOnlySize(read, ReadPace::kRoundBytes / 4);
  const std::vector<Read> reads = ask();
  ASSERT_EQ(reads.size(), 4U);
  EXPECT_EQ(reads[0].id.key, "0");
}

TEST(Facts, CountsReferrersBeforeItListsMany) {
  Facts facts(SmallModel(), 0);
  const FactId id = FactId::Of(FactId::Kind::kReferrers, 0, 0, "7");
  facts.Referrers(id, 100);
  facts.LearnReferrers(facts.TakeReads().at(0), {"1"}, false);
  facts.Referrers(id, 100);
  const Read count = facts.TakeReads().at(0);
  EXPECT_EQ(count.limit, 0U);
  facts.LearnCount(count, 101);
  EXPECT_EQ(facts.Referrers(id, 100), std::nullopt);
  // The servers may not have this yet.
  facts.Link(id, "1", false);
  EXPECT_NE(facts.Referrers(id, 100), std::nullopt);
  EXPECT_GT(facts.TakeReads().at(0).limit, 101U);
}

Rejection FaultOf(const std::string& text) {
  JsonParser parser;
  return ParseEvent(SmallModel(), parser, {.payload = text})
      .fault.value_or(Reject(Code::kCondition, "no fault"));
}

TEST(ParseEvent, AcceptsExactlyTheLimits) {
  const std::string op = R"({"op": "delete", "table": "guild", "key": 1})";
  const auto with_ops = [&](size_t count) {
    return fmt::format(R"({{"ops": [{}]}})", fmt::join(std::vector(count, op), ","));
  };
  EXPECT_EQ(FaultOf(with_ops(1000)).message, "no fault");
  EXPECT_EQ(FaultOf(with_ops(1001)).code, Code::kTooLarge);
  EXPECT_EQ(FaultOf(op + std::string(kMaxRecordBytes - op.size(), ' ')).message, "no fault");
  EXPECT_EQ(FaultOf(op + std::string(kMaxRecordBytes - op.size() + 1, ' ')).code, Code::kTooLarge);
  EXPECT_EQ(FaultOf(std::string(64, '[') + std::string(64, ']')).code, Code::kMalformed);
  EXPECT_EQ(FaultOf(std::string(65, '[') + std::string(65, ']')).code, Code::kTooLarge);
}

TEST(ParseEvent, RefusesWhatIsNotExactlyOneJsonValue) {
  const std::string start = R"({"op": "delete", "table": "guild", "key": )";
  for (const char* rest : {"1} {}", "1}]", "1}],[1", "1},1", "01}", "1.}", "+1}", "tru}", "nul}",
                           "1,}", "1", "\"\\ud800\"}", "NaN}"}) {
    EXPECT_THAT(FaultOf(start + rest).message, HasSubstr("not valid JSON")) << rest;
  }
}

TEST(ParseEvent, SuggestsWhatWasMeant) {
  EXPECT_THAT(FaultOf(R"({"op": "insert", "table": "acount"})").message,
              HasSubstr(R"(did you mean "account"?)"));
  EXPECT_THAT(FaultOf(R"({"op": "insert", "table": "account", "set": {"glod": 1}})").message,
              HasSubstr(R"(did you mean "gold"?)"));
  EXPECT_THAT(FaultOf(R"({"op": "insert", "tabel": "account"})").message,
              HasSubstr(R"(did you mean "table"?)"));
}

}  // namespace
}  // namespace cellsync
