#include "core/plan/defaults.h"

#include "core/events/parse.h"
#include "core/turns/hazards.h"
#include "core/values/sqlstate.h"
#include "core/values/value.h"

namespace cellsync {

Fault Defaults::Fill(const Table& table, size_t column, Value& value) {
  const Column& rules = table.columns[column];
  if (rules.is_generated) return std::nullopt;
  if (Fault fault = TestOmitted(table, column)) return fault;
  if (rules.sequence) return FillFromSequence(table, column, value);
  if (!rules.default_value) return std::nullopt;
  const Expression& expression = *rules.default_value;
  if (const auto settled = circumstances_.settled.find(&expression);
      settled != circumstances_.settled.end()) {
    value = settled->second;
    return std::nullopt;
  }
  auto filled = expression.Evaluate({}, &circumstances_);
  if (!filled.ok()) return BadValue(table, column, filled.status());
  value = *std::move(filled);
  if (!expression.IsRandom()) circumstances_.settled.emplace(&expression, value);
  if (value && rules.HasFreshDefault()) NoteFresh(table, column, *value);
  return std::nullopt;
}

Fault Defaults::FillFromSequence(const Table& table, size_t column, Value& value) {
  const Column& rules = table.columns[column];
  const Sequence& sequence = model_.sequences[*rules.sequence];
  for (;;) {
    const auto next = ledger_.Allocate(*rules.sequence);
    if (!next)
      return BadValue(table, column, "its sequence has run out", sqlstate::kSequenceRunOut);
    const auto number = ParseNumber(rules.type, std::to_string(*next));
    if (!number.ok()) return BadValue(table, column, number.status());
    value = *number;
    if (sequence.IsPast(*next, rules.ceiling)) {
      if (table.is_only_in_postgres) return HandOver(table, rules.name);
      if (IsTaken(table, column, *number)) continue;
    } else if (rules.HasFreshDefault()) {
      // Up to the ceiling, the sequence is past every value that a row has.
      NoteFresh(table, column, *number);
    }
    return std::nullopt;
  }
}

// So neither Redis nor PostgreSQL need be asked.
void Defaults::NoteFresh(const Table& table, size_t column, const std::string& value) {
  if (table.is_only_in_postgres) return;
  if (table.key.size() == 1 && table.key[0] == column)
    facts_.KnowAbsent(FactRef::OfRow(table, value));
  for (size_t i = 0; i < table.uniques.size(); ++i) {
    const Unique& unique = table.uniques[i];
    if (!unique.predicate && unique.parts.size() == 1 && unique.parts[0].column == column)
      facts_.KnowAbsent({FactId::Kind::kUniqueOwner, table.id, i, value});
  }
}

bool Defaults::IsTaken(const Table& table, size_t column, const std::string& value) {
  const Columns alone = {column};
  const std::string text = KeyText(table.columns[column].type, value);
  if (table.key == alone) return static_cast<bool>(facts_.Get(FactRef::OfRow(table, text)));
  const auto unique = std::ranges::find(table.uniques, alone, &Unique::inputs);
  return unique != table.uniques.end() &&
         facts_.Get(FactId::Of(FactId::Kind::kUniqueOwner, table.id, unique - table.uniques.begin(),
                               text));
}

}  // namespace cellsync
