#include <algorithm>

#include "core/keyspace/row_format.h"
#include "core/values/operators.h"
#include "core/values/value.h"
#include "tests/properties/spellings.h"

namespace cellsync {
namespace {

std::vector<Type> AllTypes() {
  std::vector<Type> types;
  for (int kind = 0; kind <= static_cast<int>(Kind::kEnum); ++kind)
    types.push_back({.kind = static_cast<Kind>(kind)});
  types.back().labels =
      std::make_shared<std::vector<std::string>>(std::vector<std::string>{"sad", "ok", "행복"});
  types[static_cast<size_t>(Kind::kChar)].precision = 4;
  types.insert(types.end(), {{.kind = Kind::kNumeric, .precision = 6, .scale = 2},
                             {.kind = Kind::kNumeric, .precision = 3, .scale = -1},
                             {.kind = Kind::kNumeric, .precision = 2, .scale = 3},
                             {.kind = Kind::kVarchar, .precision = 3},
                             {.kind = Kind::kTime, .precision = 1},
                             {.kind = Kind::kTimestamp, .precision = 0},
                             {.kind = Kind::kTimestamptz, .precision = 3},
                             {.kind = Kind::kInterval, .precision = 2}});
  for (Type type : std::vector(types)) {
    type.array = true;
    types.push_back(type);
  }
  return types;
}

class TypeTest : public testing::TestWithParam<Type> {
 protected:
  TypeTest() {
    oracle.Must(R"(CREATE TYPE pg_temp."enum" AS ENUM ('sad', 'ok', '행복'))");
    oracle.Must(fmt::format("CREATE TEMP TABLE t (a {0}, b {0}); INSERT INTO t DEFAULT VALUES",
                            type.Name()));
  }

  std::string Printed(std::string_view column) const {
    return fmt::format("to_jsonb({}){}", column, type.array || type.IsJson() ? "" : " #>> '{}'");
  }

  StatusOr<Value> Store(const std::string& text) {
    return oracle.Ask("UPDATE t SET a = $1 RETURNING " + Printed("a"), {text});
  }

  StatusOr<std::string> Ours(const std::string& text) const {
    ASSIGN_OR_RETURN(const std::string value, ParseText(type, text));
    return FieldText(type, value);
  }

  // As Printed gives it, which does not tell JSON's null from NULL.
  StatusOr<std::string> AsPrinted(StatusOr<std::string> value) const {
    if (!value.ok() || !type.array) return value;
    std::string json;
    AppendJson(json, type, *value);
    return json;
  }

  std::string ValidValue(Dice& dice) const {
    for (;;) {
      if (const auto value = Ours(Spelling(dice, type)); value.ok()) return *value;
    }
  }

  const Type type = GetParam();
  Oracle oracle;
};

TEST_P(TypeTest, ReadsAndPrintsAsPostgresDoes) {
  int accepted = 0;
  CheckWithDice([&](Dice& dice) {
    const std::string text = Spelling(dice, type);
    RC_LOG() << text;
    const auto ours = Ours(text);
    const auto theirs = Store(text);
    // Of a garbled time or array, only the class of the SQLSTATE is promised.
    const bool has_only_class =
        type.array || type.IsMoment() || type.kind == Kind::kTime || type.kind == Kind::kInterval;
    if (!ours.ok() && has_only_class) {
      RC_ASSERT(!theirs.ok() || text.find("e-16384") != std::string::npos);
      return;
    }
    // A numeric with a scale rounds away digits that no other numeric can hold.
    if (text.find("e-16384") == std::string::npos)
      RC_ASSERT(Shown(AsPrinted(ours)) == Shown(theirs));
    if (!ours.ok()) return;
    ++accepted;
    RC_ASSERT(Shown(Store(SqlText(type, *ours))) == Shown(AsPrinted(ours)));
    std::string json;
    AppendJson(json, type, *ours);
    RC_ASSERT(Shown(oracle.Ask("SELECT to_jsonb(a) FROM t")) == "=" + json);
  });
  EXPECT_GT(accepted, 10);
}

TEST_P(TypeTest, NeverAcceptsWhatPostgresReadsOtherwise) {
  CheckWithDice([&](Dice& dice) {
    const std::string text = Misspelling(dice, type);
    RC_LOG() << text;
    if (const auto ours = Ours(text); ours.ok())
      RC_ASSERT(Shown(AsPrinted(ours)) == Shown(Store(text)));
  });
}

TEST_P(TypeTest, ComparesAsPostgresDoes) {
  const bool is_json = type.Element().IsJson();
  const std::string order =
      is_json ? fmt::format("(a::jsonb{0} <> b::jsonb{0})::int", type.array ? "[]" : "")
              : "(a > b)::int - (a < b)::int";
  CheckWithDice([&](Dice& dice) {
    const std::string a = ValidValue(dice);
    const std::string b = ValidValue(dice);
    RC_LOG() << a << " <=> " << b;
    const int ours = std::clamp(Compare(type, a, b), -1, 1);
    RC_ASSERT(Shown(oracle.Ask("UPDATE t SET a = $1, b = $2 RETURNING " + order,
                               {SqlText(type, a), SqlText(type, b)})) ==
              fmt::format("={}", is_json ? std::abs(ours) : ours));
    RC_ASSERT((KeyText(type, a) == KeyText(type, b)) == (ours == 0));
    if (type.array || is_json || type.kind == Kind::kInet || ours >= 0) return;
    const bool index_agrees = IsOrderedByMember(type)
                                  ? MemberPrefix(type, a) < MemberPrefix(type, b)
                                  : Score(type, a) <= Score(type, b);
    RC_ASSERT(index_agrees);
  });
}

INSTANTIATE_TEST_SUITE_P(All, TypeTest, testing::ValuesIn(AllTypes()),
                         [](const testing::TestParamInfo<Type>& parameter) {
                           std::string name = parameter.param.Element().Name() +
                                              (parameter.param.array ? "_array" : "");
                           std::ranges::replace_if(
                               name, [](unsigned char letter) { return std::isalnum(letter) == 0; },
                               '_');
                           return name;
                         });

}  // namespace
}  // namespace cellsync
