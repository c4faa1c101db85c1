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

Column ElementOf(Column column) {
  column.type = column.type.Element();
  column.cast_type.resize(column.cast_type.rfind("[]"));
  return column;
}

class OpWriter {
 public:
  OpWriter(const Model& model, const Event& event, const Op& op)
      : model_(model), event_(event), op_(op), table_(*op.table) {}

  OpSql Write() && {
    const std::string statements = op_.verb == Verb::kInsert ? Insert() : OnRow();
    return {.statements = readings_ + statements, .values = std::move(values_)};
  }

 private:
  static std::string InRow(const Column& column) { return "t." + QuoteIdentifier(column.name); }

  std::string Given(const Column& column, ValueView value) {
    values_.push_back(value ? Value(SqlText(column.type, *value)) : std::nullopt);
    std::string given = FromText(column, fmt::format("(run.op ->> {})", values_.size()));
    // A value that cannot be read is an error even if there is no row.
    if (column.type.IsOpaque())
      readings_ +=
          fmt::format("run.is_reading := true; PERFORM {}; run.is_reading := false; ", given);
    return given;
  }

  std::string KeyArray() const {
    std::vector<std::string> parts;
    for (const size_t column : table_.key) parts.push_back(InRow(table_.columns[column]));
    return fmt::format("jsonb_build_array({})", fmt::join(parts, ", "));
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

  // Nobody else draws on a cached table's own sequence, so a rejection need not use up its ids.
  std::string Marking(size_t index) const {
    const Column& column = table_.columns[index];
    if (!column.sequence || model_.sequences[*column.sequence].is_shared) return "";
    const std::string& name = model_.sequences[*column.sequence].sql_name;
    const std::string start = QuoteLiteral(fmt::format("SELECT setval({}, ", QuoteLiteral(name)));
    return fmt::format(
        "run.mark := {0} || pg_sequence_last_value({1})::text || ')'; "
        "IF run.mark IS NULL THEN SELECT {0} || last_value::text || ', false)' INTO run.mark FROM "
        "{2}; END IF; "
        "run.marks := array_append(run.marks, run.mark); ",
        start, QuoteLiteral(name), name);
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
      statement += Marking(column);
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
            Marking(assignment.column) +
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
                                                        where, after_change_));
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
  return OpWriter(model, event, op).Write();
}

}  // namespace cellsync
