#include <fmt/format.h>

#include <functional>

#include "connectors/postgres/time_zone.h"
#include "core/model/model.h"
#include "core/routines/vetting.h"
#include "core/sql/compile.h"
#include "core/values/value.h"
#include "tests/properties/spellings.h"

namespace cellsync {
namespace {

Table Sample() {
  Table table{.name = "t"};
  const Collation collation{.byte_order = true, .case_rules = CaseRules::kPerLetter};
  for (const auto& [name, type] : std::vector<std::pair<std::string, Type>>{
           {"s", {.kind = Kind::kSmallint}},
           {"i", {.kind = Kind::kInteger}},
           {"l", {.kind = Kind::kBigint}},
           {"n", {.kind = Kind::kNumeric, .precision = 30, .scale = 3}},
           {"r", {.kind = Kind::kReal}},
           {"f", {.kind = Kind::kDouble}},
           {"x", {.kind = Kind::kText}},
           {"v", {.kind = Kind::kVarchar, .precision = 5}},
           {"c", {.kind = Kind::kChar, .precision = 4}},
           {"b", {.kind = Kind::kBoolean}},
           {"j", {.kind = Kind::kJsonb}},
           {"d", {.kind = Kind::kDate}},
           {"z", {.kind = Kind::kTimestamptz}},
           {"p", {.kind = Kind::kInterval}},
           {"a", {.kind = Kind::kInteger, .array = true}}}) {
    table.columns.push_back({.name = name, .type = type, .collation = collation});
  }
  return table;
}

std::string Number(Dice& dice, int depth) {
  if (depth == 0)
    return Pick(dice, {"s", "i", "l", "n", "n", "r", "f", "0", "3", "(-7)", "2.5", "0.1",
                       "3000000000", "length(x)", "length(c)", "octet_length(v)", "cardinality(a)",
                       "array_length(a, 1)"});
  const std::string left = Number(dice, depth - 1);
  switch (Below(dice, 6)) {
    case 0: return fmt::format("{}({})", Pick(dice, {"abs", "-"}), left);
    case 1:
      return fmt::format("({})::{}", left,
                         Pick(dice, {"integer", "bigint", "numeric", "numeric(8,1)", "float8"}));
    case 2: return fmt::format("({})::numeric % {}", left, Pick(dice, {"i", "n", "7"}));
    default:
      return fmt::format("({} {} {})", left, Pick(dice, {"+", "-", "*", "/"}),
                         Number(dice, depth - 1));
  }
}

std::string Condition(Dice& dice, int depth) {
  const std::string sign = Pick(dice, {"=", "<>", "<", "<=", ">", ">="});
  const auto text = [&] {
    return Pick(dice,
                {"x", "v", "c", "lower(x)", "upper(v)", "btrim(x)", "coalesce(x, 'a')", "i::text"});
  };
  switch (Below(dice, depth == 0 ? 6 : 9)) {
    case 0: return fmt::format("{} {} {}", Number(dice, 0), sign, Number(dice, 0));
    case 1: return fmt::format("{} {} {}", text(), sign, Pick(dice, {"x", "v", "c"}));
    case 2:
      return fmt::format(
          "{} {}", text(),
          Pick(dice, {"IS NULL", "IS NOT NULL", "IN ('a', '', NULL)", "NOT IN ('a', 'B')",
                      "LIKE 'a%'", "NOT LIKE '_한%'", "LIKE '%\\\\%'", "IS DISTINCT FROM 'a'"}));
    case 3:
      return fmt::format("{} {}", Pick(dice, {"i", "s", "n"}),
                         Pick(dice, {"BETWEEN 0 AND 100", "NOT BETWEEN s AND l", "= ANY (a)",
                                     "> ALL (a)", "IN (0, 1, 2.5)", "<> ALL (ARRAY[1, 5])"}));
    case 4:
      return fmt::format("d {} {}", sign,
                         Pick(dice, {"z", "'2000-01-01'", "z - interval '1 mon 3 days'"}));
    case 5:
      return Pick(dice, {"b", "NOT b", "b IS TRUE", "b IS NOT FALSE", "b IS UNKNOWN", "p > '1 day'",
                         "CASE WHEN b THEN i > 0 ELSE x = '' END"});
    case 6: return fmt::format("NOT ({})", Condition(dice, depth - 1));
    default:
      return fmt::format("({}) {} ({})", Condition(dice, depth - 1), Pick(dice, {"AND", "OR"}),
                         Condition(dice, depth - 1));
  }
}

// In these, $ and a letter stand for an expression of a type: integer, numeric, float, text,
// boolean, jsonb, time, interval (p) or array. The first row of each has its leaves.
std::string OfType(Dice& dice, char type, int depth) {
  static const std::map<char, std::array<std::vector<std::string>, 2>> kForms = {
      {'i',
       {{{"i", "s", "0", "1", "2", "3", "(-2)", "7", "(i % 9)"},
         {"($i + $i)",
          "($i * $i)",
          "($i / $i)",
          "mod($i, $i)",
          "least($i, $i)",
          "nullif($i, $i)",
          "($i & $i)",
          "($i | $i)",
          "($i # $i)",
          "($i << $i)",
          "($i >> $i)",
          "($n)::int",
          "($x)::int",
          "($j)::int",
          "strpos($x, $x)",
          "position($x IN $x)",
          "($a)[$i]",
          "array_position($a, ($i)::int)",
          "jsonb_array_length($j)",
          "CASE $i WHEN $i THEN $i ELSE $i END"}}}},
      {'n',
       {{{"n", "2.5", "(-0.55)", "1250.0", "l::numeric"},
         {"($n * $n)", "($n / $i)", "round($n)", "round($n, $i)", "trunc($n, $i)", "trunc($n)",
          "floor($n)", "ceil($n)", "sign($n)", "greatest($n, $i)", "($j)::numeric",
          "extract(epoch FROM $t)", "extract(epoch FROM $p)", "extract(isodow FROM $t)",
          "extract(doy FROM d)", "extract(epoch FROM d)", "extract(minute FROM $p)"}}}},
      {'f',
       {{{"f", "r", "2.5::float8", "i::float8"},
         {"floor($i)", "round($f)", "ceil($f)", "trunc($f)", "sqrt($i)", "power($i, $i)",
          "($i ^ $i)", "coalesce(r, $i)", "least($f, $n)", "date_part('epoch', $p)",
          "date_part('epoch', $t)", "date_part('hour', $t)", "date_part('dow', d)"}}}},
      {'x',
       {{{"x", "v", "'a'::text", "'12'::text", "'ab, 한ab'::text", "' '::text"},
         {"($x || $x)",
          "($x || $n)",
          "($b || $x)",
          "($x || $t)",
          "($f)::text",
          "($a)::text",
          "($p)::text",
          "left($x, $i)",
          "right($x, $i)",
          "substr($x, $i)",
          "substring($x FROM $i FOR $i)",
          "replace($x, $x, $x)",
          "repeat($x, $i % 5)",
          "lpad($x, $i % 20, $x)",
          "rpad($x, $i % 20)",
          "split_part($x, $x, $i)",
          "ltrim($x)",
          "quote_literal($x)",
          "array_to_string($a, $x)",
          "array_to_string(string_to_array($x, $x), '|')",
          "string_to_array($x, $x)::text",
          "ARRAY[$x, 'null', NULL]::text",
          "trim(BOTH $x FROM $x)",
          "rtrim($x, $x)",
          "concat($b, c, $j, $n)",
          "concat_ws($x, $i, $x, d)",
          "format('%s%% %s', $x, $b)",
          "($j ->> $i)",
          "($j #>> '{b,1}')",
          "json_build_object('b', $n, 'a', $j, 1, $t)::text",
          "json_build_array($x, $b)::text"}}}},
      {'b',
       {{{"b", "(i > 0)"},
         {"starts_with($x, $x)", "($j @> $j)", "($j <@ $j)", "($a @> $a)", "($a <@ $a)",
          "($a && $a)", "($t < $t)", "($j)::boolean", "($i)::int::boolean", "($p > $p)",
          "(($i, $x) = ($i, $x))", "(($n, $b) <> ($i, $b))"}}}},
      {'j',
       {{{"j", R"('{"a": 1, "b": [1, 2.0, "a"]}'::jsonb)", R"('[1, "a", [2], {"a": 1}]'::jsonb)",
          "'2'::jsonb", R"('{"a": 1.0}'::jsonb)", "'[2]'::jsonb", "'true'::jsonb"},
         {"($j || $j)", "($j - $x)", "($j - ($i)::int)", "($j -> ($i)::int)", "($j -> 'b')",
          "($j #> '{-1,a}')", "jsonb_set($j, '{b,0}', $j)", "jsonb_set($j, ARRAY[$x], $j, $b)",
          "jsonb_set($j, '{1}', $j)", "jsonb_build_object($x, $n, 'a', $a)",
          "jsonb_build_array($t, $p, $f, $j)", "to_jsonb($x)", "($j - ARRAY[$x, 'b'])",
          "jsonb_strip_nulls(jsonb_build_array($j, NULL))"}}}},
      {'t',
       {{{"z", "'2024-02-29 23:59:59.5+00'::timestamptz", "'1969-12-31 12:30'::timestamptz"},
         {"($t + $p)", "($p + $t)", "($t + '1 day')", "date_trunc('week', $t)",
          "date_trunc('hour', $t)", "date_trunc('month', d)", "to_timestamp($i)",
          "greatest($t, d)"}}}},
      {'p',
       {{{"p", "interval '5 min'", "interval '1 day 02:00:00.5'"},
         {"($p * $i)", "($n * $p)", "($p / $i)", "make_interval(days => $i, secs => $n)",
          "make_interval($i, $i)"}}}},
      {'a',
       {{{"a", "ARRAY[1, 2, NULL]", "'{2}'::int[]"},
         {"($a || $a)", "($a || ($i)::int)", "array_remove($a, ($i)::int)",
          "array_append($a, NULL)", "array_cat($a, $a)"}}}}};
  const std::string form = Pick(dice, kForms.at(type).at(depth > 0 ? 1 : 0));
  std::string sql;
  for (size_t i = 0; i < form.size(); ++i)
    sql += form[i] == '$' ? OfType(dice, form[++i], static_cast<int>(Below(dice, depth)))
                          : form.substr(i, 1);
  return sql;
}

// Returns the share that cellsync gave a value for. With `may_doubt`, it may leave any to
// PostgreSQL.
double CheckExpressions(const std::function<std::string(Dice&)>& make, bool may_doubt = false) {
  const Table table = Sample();
  const Vocabulary words{.column =
                             [&](const std::vector<std::string>& name) {
                               return table.ColumnExpression(table.FindColumn(name.back()).value());
                             },
                         .may_doubt = may_doubt};
  Oracle oracle;
  double tried = 0;
  double decided = 0;
  CheckWithDice([&](Dice& dice) {
    Row row;
    std::vector<std::string> columns;
    std::vector<std::string> parameters;
    for (const Column& column : table.columns) {
      const auto value = ParseText(column.type, Spelling(dice, column.type));
      row.push_back(value.ok() ? Value(*value) : std::nullopt);
      if (value.ok()) parameters.push_back(SqlText(column.type, *value));
      columns.push_back(fmt::format("{}::{} AS {}",
                                    value.ok() ? fmt::format("${}", parameters.size()) : "NULL",
                                    column.type.Name(), column.name));
      RC_LOG() << column.name << "=" << Shown(value) << " ";
    }
    const std::string sql = make(dice);
    RC_LOG() << "\n" << sql;
    const auto expression = Compile(sql, words);
    ++tried;
    // In a function every error is handed over.
    if (may_doubt &&
        (!expression.ok() || !routine::Vet(*expression).ok() || !expression->Evaluate(row).ok()))
      return;
    ++decided;
    RC_ASSERT(expression.status().ToString() == "OK");
    // OFFSET keeps PostgreSQL from folding the row's values into the expression.
    RC_ASSERT(
        Shown(expression->Evaluate(row)) ==
        Shown(oracle.Ask(fmt::format("SELECT to_jsonb({}) #>> '{{}}' FROM (SELECT {} OFFSET 0) t",
                                     sql, fmt::join(columns, ", ")),
                         parameters)));
  });
  return decided / tried;
}

TEST(Expression, HasWhatFunctionsUse) {
  const auto any = [](Dice& dice) {
    const std::string sql = OfType(dice, "infxbjtpa"[Below(dice, 9)], 3);
    return fmt::format("jsonb_build_array({})", sql);
  };
  const double share = CheckExpressions(any, true);
  fmt::print("cellsync evaluated {:.1f}%\n", 100 * share);
  EXPECT_GT(share, 0.7);
}

TEST(Expression, CalculatesAsPostgresDoes) {
  CheckExpressions([](Dice& dice) { return Number(dice, 1); });
}

TEST(Expression, HasThreeValuedLogic) {
  CheckExpressions([](Dice& dice) { return Condition(dice, 2); });
}

TEST(Expression, ReadsDocumentsAndCountsNullsAsPostgresDoes) {
  CheckExpressions([](Dice& dice) {
    const std::string document =
        Pick(dice, {"j", "j", R"('{"a": null, "b": {"a": [1.0, "x"]}, "": "\n"}'::jsonb)",
                    R"('["a", ["b"], 1]'::jsonb)", R"('"a"'::jsonb)"});
    const std::string name = Pick(dice, {"'a'", "'b'", "''", "x"});
    return Pick(dice, {fmt::format("{} {} {}", document, Pick(dice, {"->>", "?"}), name),
                       fmt::format("jsonb_typeof({} -> {})", document, name),
                       fmt::format("{} -> 'b' ->> {}", document, name),
                       fmt::format("jsonb_typeof({})", document), "num_nulls(i, x, j)",
                       "num_nonnulls(d, b) = 1", "x || ' ' || c || v"});
  });
}

// Whatever patterns it takes of these.
TEST(Expression, MatchesRegularExpressionsAsPostgresDoes) {
  Oracle oracle;
  int taken = 0;
  CheckWithDice([&](Dice& dice) {
    std::string pattern;
    for (size_t parts = Below(dice, 6); parts > 0; --parts) {
      pattern +=
          Pick(dice, {"a",     "B",     "-",           ".",      "^",    "$",     "|",       "(",
                      ")",     "(a|b)", "*",           "+",      "?",    "{2}",   "{0,1}",   "{2,}",
                      "{2,1}", "[a-z]", "[^a-z0-9_]",  "[a-c-]", "[.@]", "[z-a]", "[a\\-c]", "\\.",
                      "\\\\",  "\\d",   "[[:alpha:]]", "(?i)",   "한",   "()"});
    }
    std::string text;
    for (size_t letters = Below(dice, 4); letters > 0; --letters)
      text += Pick(dice, {"a", "a", "b", "B", "-", ".", "\n", "é", "\\", "1"});
    const std::string sql = fmt::format("{} ~ {}", QuoteLiteral(text), QuoteLiteral(pattern));
    RC_LOG() << sql;
    const auto expression = Compile(sql, {});
    if (!expression.ok()) return;
    ++taken;
    RC_ASSERT(Shown(expression->Evaluate({})) ==
              Shown(oracle.Ask(fmt::format("SELECT ({})::text", sql))));
  });
  EXPECT_GT(taken, 300);
}

// Most of these times are within a day or a month of a change of the clocks.
TEST(Expression, GoesByTheSessionsTimeZone) {
  Oracle oracle;
  CheckWithDice([&](Dice& dice) {
    const std::string zone = Pick(dice, {"Europe/Paris", "America/Sao_Paulo", "Australia/Lord_Howe",
                                         "Asia/Seoul", "UTC+3:30", "<+09>-09"});
    const auto time = [&] {
      return fmt::format(
          "'{} {:02}:{}'",
          Pick(dice, {"2018-03-24", "2018-03-25", "2018-09-28", "2018-10-28", "2018-11-04",
                      "2018-02-17", "2018-04-01", "2018-10-07", "1890-01-01", "2500-07-01"}),
          Below(dice, 24), Pick(dice, {"00", "30"}));
    };
    const std::string instant = fmt::format("({}::timestamp AT TIME ZONE 'UTC')", time());
    const std::string local = time() + Pick(dice, {"::timestamp", "::date"});
    const std::string sql = Pick(
        dice, {instant + Pick(dice, {"::timestamp", "::date", "::time", " AT TIME ZONE 'UTC'"}),
               local + "::timestamptz", instant + " < " + local, local + " - " + instant,
               instant + Pick(dice, {" + interval '1 day'", " - interval '1 mon 1 day 1 hour'",
                                     " + interval '24 hours'"})});
    RC_LOG() << zone << ": " << sql;
    const Expression expression = Compile(sql, {}).value();
    const Circumstances circumstances{.session = {.zone = LoadPostgresZone(zone).value()}};
    oracle.Must(fmt::format("SET timezone = '{}'", zone));
    const Value expected = oracle.Ask(fmt::format("SELECT to_jsonb({}) #>> '{{}}'", sql)).value();
    RC_ASSERT(expression.Evaluate({}, &circumstances).value() ==
              ParseText(expression.type, expected.value()).value());
  });
}

TEST(Expression, AddsTimesAsPostgresDoes) {
  CheckExpressions([](Dice& dice) {
    return Pick(dice, {"p + p", "p - interval '1 day'", "d + s", "d - date '2000-01-01'",
                       "z + interval '1 mon -2 days 03:00'"});
  });
}

}  // namespace
}  // namespace cellsync
