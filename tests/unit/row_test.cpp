#include "core/values/row.h"

#include <gmock/gmock.h>

namespace cellsync {
namespace {

TEST(PackedRow, KeepsNullsEmptyTextsAndAnyBytes) {
  const Row row{
      std::nullopt, "", std::string("a\0b", 3), std::nullopt, std::string(70'000, 'x'), ""};
  const PackedRow packed(row);
  EXPECT_EQ(packed.Unpacked(), row);
  for (size_t column = 0; column < row.size(); ++column)
    EXPECT_EQ(RowView(packed)[column], RowView(row)[column]);
  EXPECT_GT(packed.Bytes(), 70'000U);
}

TEST(PackedRow, EqualsOnlyTheSameValues) {
  const std::vector<Row> rows{{},          {""},        {std::nullopt}, {"", ""},
                              {"ab", "c"}, {"a", "bc"}, {"abc"}};
  for (const Row& left : rows) {
    EXPECT_FALSE(PackedRow(left) == PackedRow());
    for (const Row& right : rows) EXPECT_EQ(PackedRow(left) == PackedRow(right), left == right);
  }
  EXPECT_TRUE(PackedRow() == PackedRow());
}

TEST(PackedRow, ACopySharesTheRowAndOutlivesIt) {
  PackedRow first(Row{"1", "ann"});
  const PackedRow copy = first;
  EXPECT_EQ(copy.Address(), first.Address());
  first = PackedRow();
  EXPECT_FALSE(first);
  EXPECT_EQ(copy[1], "ann");
}

}  // namespace
}  // namespace cellsync
