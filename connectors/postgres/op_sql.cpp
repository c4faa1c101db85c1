#include "connectors/postgres/op_sql.h"

#include <fmt/ranges.h>

#include <ranges>

#include "connectors/postgres/statements.h"
#include "core/model/row_keys.h"
#include "core/sql/syntax.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

using How = Assignment::How;
using Verb = Op::Verb;

// In the order of Comparison.
constexpr std::array<std::string_view, 6> kSigns = {"=", "<>", "<", "<=", ">", ">="};

std::string Refusing(Code code) {
  return fmt::format("run.unmet := '{}'; RAISE 'unmet';", CodeName(code));
}

std::string Reading(std::string_view value) {
  return fmt::format("run.is_reading := true; PERFORM {}; run.is_reading := false; ", value);
}

Column ElementOf(Column column) {
  column.type = column.type.Element();
  column.cast_type.resize(column.cast_type.rfind("[]"));
  return column;
}

// Nobody else draws on a cached table's own sequence, so a rejection need not use up its ids.
std::string Marking(const Sequence& sequence) {
  if (sequence.is_shared) return "";
  const std::string& name = sequence.sql_name;
  const std::string start = QuoteLiteral(fmt::format("SELECT setval({}, ", QuoteLiteral(name)));
  return fmt::format(
      "run.mark := {0} || pg_sequence_last_value({1})::text || ')'; "
      "IF run.mark IS NULL THEN SELECT {0} || last_value::text || ', false)' INTO run.mark FROM "
      "{2}; END IF; "
      "run.marks := array_append(run.marks, run.mark); ",
      start, QuoteLiteral(name), name);
}

std::string Spending(std::string_view bytes) {
  return fmt::format(
      "run.result_bytes := run.result_bytes + {}; IF run.result_bytes > {} THEN {} END IF;", bytes,
      kMaxResultBytes, Refusing(Code::kTooLarge));
}

// The function runs in the session's time zone, and its result is printed in UTC.
constexpr std::string_view kCall = R"sql(run.items := '{{}}'; run.is_calling := true;
  FOR run.answer IN SELECT {call} AS value LOOP
    IF run.zone <> 'UTC' THEN PERFORM set_config('timezone', 'UTC', true); END IF;
    run.mark := coalesce(to_jsonb(run.answer.value)::text, 'null');
    IF run.zone <> 'UTC' THEN PERFORM set_config('timezone', run.zone, true); END IF;
    run.items := array_append(run.items, run.mark); {spending}
  END LOOP;
  run.is_calling := false; run.key := jsonb_build_array({result});)sql";

OpSql CallSql(const Model& model, const Event& event, const Op& op) {
  const Callable& function = *op.function;
  OpSql sql;
  const auto given = [&](const Column& column, Value value) {
    sql.values.push_back(std::move(value));
    return FromText(column, fmt::format("(run.op ->> {})", sql.values.size()));
  };
  const bool is_first_call = &op == &*std::ranges::find(event.ops, Verb::kCall, &Op::verb);
  if (is_first_call) {
    for (const size_t sequence : model.sequences_of_functions)
      sql.statements += Marking(model.sequences[sequence]);
  }
  if (is_first_call && event.seed) {
    sql.values.emplace_back(fmt::format("{}", *event.seed));
    sql.statements += "PERFORM setseed((run.op ->> 1)::float8); ";
  }
  std::vector<std::string> arguments;
  for (const Assignment& argument : op.assignments) {
    const Column& parameter = function.parameters[argument.column];
    std::string text = given(
        parameter, argument.value ? Value(SqlText(parameter.type, *argument.value)) : std::nullopt);
    if (parameter.type.IsOpaque()) sql.statements += Reading(text);
    if (argument.column != arguments.size())
      text = fmt::format("{} => {}", QuoteIdentifier(parameter.name), text);
    if (function.is_variadic && argument.column + 1 == function.parameters.size())
      text = "VARIADIC " + text;
    arguments.push_back(std::move(text));
  }
  const std::string call = fmt::format("{}({})", function.sql_name, fmt::join(arguments, ", "));
  if (function.returns_void) {
    sql.statements += fmt::format(
        "run.is_calling := true; PERFORM {}; run.is_calling := false; run.key := '[\"null\"]';",
        call);
    return sql;
  }
  sql.statements += fmt::format(
      kCall, fmt::arg("call", call), fmt::arg("spending", Spending("octet_length(run.mark) + 2")),
      fmt::arg("result", function.returns_set ? "'[' || array_to_string(run.items, ', ') || ']'"
                                              : "run.mark"));
  return sql;
}

class OpWriter {
 public:
  OpWriter(const Model& model, const Event& event, const Op& op)
      : model_(model), event_(event), op_(op), table_(*op.table) {}

  OpSql Write() && {
    std::string statements = op_.verb == Verb::kInsert ? Insert() : OnRow();
    if (!op_.returning.empty()) statements += Spending("coalesce(octet_length(run.key::text), 0)");
    return {.statements = readings_ + statements, .values = std::move(values_)};
  }

 private:
  static std::string InRow(const Column& column) { return "t." + QuoteIdentifier(column.name); }

  std::string Given(const Column& column, ValueView value) {
    values_.push_back(value ? Value(SqlText(column.type, *value)) : std::nullopt);
    std::string given = FromText(column, fmt::format("(run.op ->> {})", values_.size()));
    // A value that cannot be read is an error even if there is no row.
    if (column.type.IsOpaque()) readings_ += Reading(given);
    return given;
  }

  std::string KeyArray() const {
    std::vector<std::string> parts;
    for (const size_t column : table_.key) parts.push_back(InRow(table_.columns[column]));
    std::string key = fmt::format("jsonb_build_array({})", fmt::join(parts, ", "));
    if (op_.returning.empty()) return key;
    parts.clear();
    for (const size_t column : op_.returning)
      parts.push_back(fmt::format("to_jsonb({})::text", InRow(table_.columns[column])));
    return fmt::format("({} || to_jsonb(ARRAY[{}]))", key, fmt::join(parts, ", "));
  }

  // After a change whose statement could not return it.
  std::string LookingAgain() const {
    if (op_.returning.empty() || op_.verb == Verb::kDelete) return "";
    std::vector<std::string> tests;
    for (const size_t index : table_.key) {
      const Column& column = table_.columns[index];
      const std::string text = fmt::format("(run.key ->> {})", tests.size());
      const std::string value =
          column.type.array
              ? fmt::format("ARRAY(SELECT jsonb_array_elements_text({}::jsonb))", text)
              : text;
      tests.push_back(Comparing(column, Comparable(column), "=", FromText(column, value)));
    }
    return fmt::format(" run.key := coalesce((SELECT {} FROM {} t WHERE {} LIMIT 1), run.key);",
                       KeyArray(), table_.sql_name, fmt::join(tests, " AND "));
  }

  Lookup AddressedBy() const {
    if (op_.address.by_postgres != nullptr) return *op_.address.by_postgres;
    if (!op_.address.unique)
      return {.name = "", .columns = table_.key, .lowered = std::vector<bool>(table_.key.size())};
    const Unique& unique = table_.uniques[*op_.address.unique];
    Lookup lookup{.name = "", .predicate_sql = unique.predicate_sql};
    for (const Unique::Part& part : unique.parts) {
      lookup.columns.push_back(part.column);
      lookup.lowered.push_back(part.lower);
    }
    return lookup;
  }

  std::string Address() {
    const Lookup lookup = AddressedBy();
    const std::vector<std::string_view> parts = Split(op_.address.text, ':');
    std::vector<std::string> tests;
    for (size_t i = 0; i < parts.size(); ++i) {
      const Column& column = table_.columns[lookup.columns[i]];
      const std::string given = Given(
          column, op_.key_columns ? Value(op_.key_columns[lookup.columns[i]]) : Unescape(parts[i]));
      if (lookup.lowered[i]) {
        tests.push_back(fmt::format("lower({}::text) = lower({}::text)", InRow(column), given));
      } else {
        tests.push_back(Comparing(column, Comparable(column), "=", given));
      }
    }
    if (!lookup.predicate_sql.empty()) tests.push_back(fmt::format("({})", lookup.predicate_sql));
    return fmt::format("{}", fmt::join(tests, " AND "));
  }

  // A domain over an enum has no operators of its own.
  static std::string Comparable(const Column& column) {
    return column.type.kind == Kind::kEnum ? fmt::format("{}::{}", InRow(column), column.cast_type)
                                           : InRow(column);
  }

  std::string Test(const Condition& condition) {
    const Column& column = table_.columns[condition.column];
    if (!condition.value) {
      if (condition.comparison > Comparison::kNe) return "false";
      return fmt::format("num_nulls({}) = {}", InRow(column),
                         condition.comparison == Comparison::kEq ? 1 : 0);
    }
    std::string left = Comparable(column);
    std::string right = Given(column, condition.value);
    if (column.type.kind == Kind::kJson) {
      const std::string_view as_jsonb = column.type.array ? "::jsonb[]" : "::jsonb";
      left += as_jsonb;
      right += as_jsonb;
    }
    if (column.type.Element().IsText()) right += R"( COLLATE "C")";
    return Comparing(column, left, kSigns.at(static_cast<size_t>(condition.comparison)), right);
  }

  std::string Conditions() {
    std::string tests = "true";
    for (const Condition& condition : op_.conditions) tests += " AND " + Test(condition);
    return tests;
  }

  // `start` is the column's value before.
  std::string Assigned(const Assignment& assignment, const std::string& start) {
    const Column& column = table_.columns[assignment.column];
    if (assignment.how == How::kSet) return Given(column, assignment.value);
    if (assignment.how == How::kIncr)
      return fmt::format(
          "{} + {}", start,
          Given(column, assignment.amount ? std::to_string(*assignment.amount) : assignment.value));
    if (assignment.how == How::kRef) {
      const Table& source = *event_.ops[assignment.op].table;
      const std::string key = FromText(source.columns[source.key[0]],
                                       fmt::format("(run.keys[{}] ->> 0)", assignment.op + 1));
      return fmt::format("{}::{}", key, column.cast_type);
    }
    const std::string element = Given(ElementOf(column), assignment.value);
    // `json` has no equality.
    const std::string_view as = column.type.kind == Kind::kJson ? "::jsonb" : "";
    const std::string array =
        fmt::format("{}::{}", start, as.empty() ? column.cast_type : "jsonb[]");
    if (assignment.how == How::kRemove)
      return fmt::format("array_remove({}, {}{})::{}", array, element, as, column.cast_type);
    return fmt::format(
        "CASE WHEN array_position({0}, {1}{2}) IS NULL THEN array_append({3}::{4}, {1}) ELSE "
        "{3}::{4} END",
        array, element, as, start, column.cast_type);
  }

  std::string StartOfInsert(const Assignment& assignment,
                            const std::map<size_t, std::string>& given) const {
    const Column& column = table_.columns[assignment.column];
    if (given.contains(assignment.column)) return given.at(assignment.column);
    std::string start =
        column.default_sql.empty() || column.is_generated ? "NULL" : column.default_sql;
    if (column.sequence)
      start = fmt::format("nextval({})", QuoteLiteral(model_.sequences[*column.sequence].sql_name));
    start = fmt::format("({})::{}", start, column.cast_type);
    return assignment.how == How::kIncr ? fmt::format("coalesce({}, '0')", start) : start;
  }

  // As in the planner, an id that is given explicitly raises its sequence.
  std::string Raising(size_t index, const std::string& value) const {
    const Column& column = table_.columns[index];
    if (!column.sequence || model_.sequences[*column.sequence].is_shared) return "";
    const Sequence& sequence = model_.sequences[*column.sequence];
    return fmt::format(
        " PERFORM setval({}, used::bigint) FROM {}, (SELECT {}) v(used) WHERE used BETWEEN {};",
        QuoteLiteral(sequence.sql_name), sequence.sql_name, value,
        sequence.increment > 0 ? fmt::format("last_value AND {}", column.ceiling)
                               : fmt::format("{} AND last_value", column.ceiling));
  }

  std::string MarkingOf(size_t index) const {
    const std::optional<size_t>& sequence = table_.columns[index].sequence;
    return sequence ? Marking(model_.sequences[*sequence]) : "";
  }

  // Ids past the ceiling have not raised the sequence, so allocation must pass over them.
  std::string SkippingTaken(size_t index) const {
    const Column& column = table_.columns[index];
    if (!column.sequence || model_.sequences[*column.sequence].is_shared) return "";
    const Columns alone = {index};
    if (table_.key != alone && std::ranges::count(table_.uniques, alone, &Unique::inputs) == 0)
      return "";
    const Sequence& sequence = model_.sequences[*column.sequence];
    return fmt::format(
        "IF pg_sequence_last_value({literal}) {past} {ceiling}::numeric - {step} THEN "
        "WHILE EXISTS (SELECT FROM {table} t WHERE {column} = "
        "(SELECT last_value + {step} FROM {name} WHERE last_value <> {last})) "
        "LOOP PERFORM nextval({literal}); END LOOP; END IF; ",
        fmt::arg("literal", QuoteLiteral(sequence.sql_name)), fmt::arg("name", sequence.sql_name),
        fmt::arg("past", sequence.increment > 0 ? ">" : "<"), fmt::arg("ceiling", column.ceiling),
        fmt::arg("step", sequence.increment), fmt::arg("last", sequence.last),
        fmt::arg("table", table_.sql_name), fmt::arg("column", InRow(column)));
  }

  std::string Insert() {
    std::map<size_t, std::string> values;
    for (size_t column = 0; op_.key_columns && column < table_.columns.size(); ++column) {
      if (op_.key_columns[column])
        values[column] = Given(table_.columns[column], op_.key_columns[column]);
    }
    for (const Assignment& assignment : op_.assignments) {
      std::string value = Assigned(assignment, StartOfInsert(assignment, values));
      values[assignment.column] = std::move(value);
    }
    std::vector<std::string> names;
    std::string raising;
    for (const auto& [column, value] : values) {
      names.push_back(QuoteIdentifier(table_.columns[column].name));
      raising += Raising(column, value);
    }
    std::string statement;
    for (size_t column = 0; column < table_.columns.size(); ++column) {
      statement += MarkingOf(column);
      if (!values.contains(column)) statement += SkippingTaken(column);
    }
    statement += fmt::format("INSERT INTO {} AS t ", table_.sql_name);
    statement += values.empty() ? "DEFAULT VALUES"
                                : fmt::format("({}) OVERRIDING SYSTEM VALUE VALUES ({})",
                                              fmt::join(names, ", "),
                                              fmt::join(std::views::values(values), ", "));
    // A rule that takes the insert's place need not have anything to return.
    if (table_.has_instead_of_insert) return fmt::format("{}; run.key := NULL;", statement);
    return fmt::format("{} RETURNING {} INTO run.key;{}", statement, KeyArray(), raising);
  }

  // The statement without its WHERE, or nothing if the op only tests its row.
  std::string Change(const std::string& where) {
    if (op_.verb == Verb::kDelete) return fmt::format("DELETE FROM {} t", table_.sql_name);
    std::vector<std::string> assignments;
    for (const Assignment& assignment : op_.assignments) {
      const Column& column = table_.columns[assignment.column];
      const std::string value = Assigned(assignment, InRow(column));
      const std::string differs =
          fmt::format("EXISTS (SELECT FROM {} t WHERE {} AND {} IS DISTINCT FROM {})",
                      table_.sql_name, where, Comparable(column), value);
      // A key, and a column that is GENERATED ALWAYS, can be given the value that they have.
      if (table_.IsKey(assignment.column)) {
        before_change_ +=
            fmt::format("IF {} THEN {} END IF; ", differs, Refusing(Code::kMalformed));
      } else if (column.always_identity) {
        before_change_ += fmt::format("IF {} THEN RAISE generated_always; END IF; ", differs);
      } else if (column.sequence) {
        after_change_ +=
            MarkingOf(assignment.column) +
            Raising(assignment.column,
                    fmt::format("{} FROM {} t WHERE {}", InRow(column), table_.sql_name, where));
      }
      if (!column.always_identity)
        assignments.push_back(fmt::format("{} = {}", QuoteIdentifier(column.name), value));
    }
    return assignments.empty()
               ? ""
               : fmt::format("UPDATE {} t SET {}", table_.sql_name, fmt::join(assignments, ", "));
  }

  std::string OnRow() {
    const std::string address = Address();
    const std::string conditions = Conditions();
    const std::string where = fmt::format("{} AND {}", address, conditions);
    const std::string change = Change(where);
    const auto unmet = [&](Code code) {
      return op_.optional ? "run.key := NULL;" : Refusing(code);
    };
    const auto after_looking = [&](std::string_view if_met) {
      return fmt::format(
          "SELECT {0}, ({1}) IS TRUE INTO run.key, run.meets FROM {2} t WHERE {3} ORDER BY 2 DESC, "
          "{0}::text COLLATE \"C\" LIMIT 1; "
          "IF NOT FOUND THEN {4} ELSIF NOT run.meets THEN {5} ELSE {6} END IF;",
          KeyArray(), conditions, table_.sql_name, address,
          op_.verb == Verb::kUpsert ? Insert() : unmet(Code::kNotFound), unmet(Code::kCondition),
          if_met);
    };
    const bool is_by_key = !op_.address.unique && op_.address.by_postgres == nullptr;
    const bool is_plain = is_by_key && !table_.needs_row_first && !change.empty() &&
                          before_change_.empty() && after_change_.empty();
    if (!is_plain)
      return after_looking(change.empty() ? before_change_
                                          : fmt::format("{}{} WHERE {};{}", before_change_, change,
                                                        where, after_change_ + LookingAgain()));
    // If the row is there and meets the conditions after all, a trigger has skipped the change.
    return fmt::format("{} WHERE {} RETURNING {} INTO run.key; IF NOT FOUND THEN {} END IF;",
                       change, where, KeyArray(), after_looking(""));
  }

  const Model& model_;
  const Event& event_;
  const Op& op_;
  const Table& table_;
  std::vector<Value> values_;
  std::string readings_;
  std::string before_change_;
  std::string after_change_;
};

}  // namespace

OpSql SqlOf(const Model& model, const Event& event, const Op& op) {
  return op.verb == Verb::kCall ? CallSql(model, event, op) : OpWriter(model, event, op).Write();
}

}  // namespace cellsync
