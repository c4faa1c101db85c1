#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>

#include "core/flush/condense.h"
#include "core/flush/schedule.h"
#include "tests/unit/planning.h"

namespace cellsync {
namespace {

using testing::ElementsAre;

class FlushTest : public testing::Test {
 protected:
  void Add(const std::vector<std::string>& events) {
    Step step{.from = position,
              .to = position,
              .entry = std::make_shared<const Entry>(planning.Plan(events))};
    ASSERT_THAT(step.entry->rejected, testing::IsEmpty());
    position.offset = ++step.to.offset;
    dirty.Add(step);
  }

  // Such as "update account(gold) x2".
  std::vector<std::string> Statements() {
    const Flush flush = dirty.Take();
    std::vector<std::string> texts;
    const auto writes = Condensed(SmallModel(), flush.writes).value_or(flush.writes);
    for (const Statement& statement : Schedule(SmallModel(), writes)) {
      const Table& table = SmallModel().tables[statement.table];
      std::vector<std::string> columns;
      for (const size_t column : statement.columns) columns.push_back(table.columns[column].name);
      texts.push_back(fmt::format(
          "{} {}({}) x{}",
          std::array{"delete", "update", "insert"}.at(static_cast<size_t>(statement.verb)),
          table.name, fmt::join(columns, ","), statement.rows.size()));
    }
    return texts;
  }

  static std::string Update(int key, std::string_view change) {
    return fmt::format(R"({{"op": "update", "table": "account", "key": {}, {}}})", key, change);
  }

  static std::string Rename(int key, std::string_view name) {
    return Update(key, fmt::format(R"("set": {{"name": "{}"}})", name));
  }

  void StartWithAccounts(size_t count) {
    Add(std::vector<std::string>(count, R"({"op": "insert", "table": "account"})"));
    dirty.Take();
  }

  Planning planning;
  Position position;
  Dirty dirty{SmallModel(), position};
};

TEST_F(FlushTest, HotRowsTakeNoMoreMemory) {
  StartWithAccounts(100);
  std::vector<std::string> round;
  for (int key = 1; key <= 100; ++key) round.push_back(Update(key, R"("incr": {"gold": 1})"));
  Add(round);
  const size_t bytes = dirty.Bytes();
  for (int i = 1; i < 1000; ++i) Add(round);
  EXPECT_EQ(dirty.Rows(), 100U);
  EXPECT_EQ(dirty.Bytes(), bytes);
  EXPECT_THAT(Statements(), ElementsAre("update account(gold) x100"));
}

TEST_F(FlushTest, AnEntryAddsNoMoreBytesThanWasForeseen) {
  StartWithAccounts(1);
  const std::string long_name = fmt::format(R"("set": {{"name": "{}"}})", std::string(1000, 'x'));
  const std::string insert = R"({"id": "a", "op": "insert", "table": "account"})";
  for (const std::string& event :
       {Update(1, long_name), Update(1, R"("incr": {"gold": 1})"), insert,
        Update(1, R"("set": {"name": "ann"})"), std::string("not JSON")}) {
    const auto entry = std::make_shared<const Entry>(planning.Plan({event}));
    const size_t before = dirty.Bytes();
    dirty.Add({.from = position, .to = position, .entry = entry});
    EXPECT_LE(dirty.Bytes(), before + Dirty::MostBytesFor(*entry)) << event;
  }
}

TEST_F(FlushTest, ThousandsOfInsertsAndDeletesStaySetBased) {
  std::vector<std::string> inserts;
  std::vector<std::string> deletes;
  for (int key = 1; key <= 3000; ++key) {
    inserts.push_back(
        fmt::format(R"({{"ops": [{{"op": "insert", "table": "account", "set": {{"name": "{0}"}}}},
      {{"op": "upsert", "table": "item", "key": {{"account_id": {0}, "kind": "a"}}, "incr": {{"quantity": 1}}}}]}})",
                    key));
    deletes.push_back(fmt::format(R"({{"op": "delete", "table": "account", "key": {}}})", key));
  }
  Add(inserts);
  EXPECT_THAT(Statements(), ElementsAre("insert account() x3000", "insert item() x3000"));
  Add(deletes);
  EXPECT_THAT(Statements(), ElementsAre("delete account() x3000"));
}

TEST_F(FlushTest, AStructuralWriteCarriesPlainChangesFromBothSides) {
  StartWithAccounts(1);
  Add({Update(1, R"("incr": {"gold": 1})"), Update(1, R"("set": {"name": "ann"})"),
       Update(1, R"("incr": {"gold": 1})")});
  EXPECT_THAT(Statements(), ElementsAre("update account(name,gold) x1"));
}

TEST_F(FlushTest, RenamesOfOneRowMerge) {
  StartWithAccounts(2);
  Add({Rename(1, "a"), Rename(2, "b"), Rename(1, "c"), Rename(2, "d"), Rename(1, "e")});
  EXPECT_THAT(Statements(), ElementsAre("update account(name) x2"));
}

TEST_F(FlushTest, ARenameStaysBehindTheWriteThatFreesItsName) {
  StartWithAccounts(2);
  Add({Rename(1, "a"), Rename(2, "b")});
  dirty.Take();
  Add({Rename(1, "spare"), Rename(2, "a"), Rename(1, "b")});
  EXPECT_THAT(Statements(), testing::SizeIs(3));
}

TEST_F(FlushTest, AFlushEndsOnceARowHasChurned) {
  StartWithAccounts(1);
  for (uint32_t i = 0; i <= Dirty::kMostChurn + 1; ++i) Add({Rename(1, std::to_string(i))});
  const Flush first = dirty.Take();
  EXPECT_FALSE(dirty.Empty());
  const Flush second = dirty.Take();
  EXPECT_EQ(first.to, second.from);
  EXPECT_EQ(second.to, position);
  EXPECT_EQ(dirty.Bytes(), 0U);
}

TEST_F(FlushTest, AChangeThatIsUndoneIsNotWritten) {
  StartWithAccounts(1);
  const std::string item = R"("table": "item", "key": {"account_id": 1, "kind": "a"})";
  Add({Update(1, R"("incr": {"gold": 1})"), Update(1, R"("incr": {"gold": -1})"),
       R"({"op": "upsert", "set": {"quantity": 1}, )" + item + "}",
       R"({"op": "delete", )" + item + "}"});
  EXPECT_THAT(Statements(), testing::IsEmpty());
}

}  // namespace
}  // namespace cellsync
