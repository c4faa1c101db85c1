#include "core/plan/foresight.h"

#include <algorithm>

#include "core/model/row_keys.h"
#include "core/plan/frame.h"

namespace cellsync {
namespace {

using FactKind = FactId::Kind;

constexpr size_t kFactsAtOnce = 32;

// What an insert's `set` has to be tested against: the key, unique values and parents that it
// gives.
void AskForConstraints(const Model& model, const Op& op, Facts& facts) {
  const Table& table = *op.table;
  const auto is_set = [&](size_t column) {
    const auto assignment = std::ranges::find(op.assignments, column, &Assignment::column);
    return assignment != op.assignments.end() && assignment->how == Assignment::How::kSet;
  };
  PackedRow given;
  const auto gives = [&](const Columns& columns) {
    if (!std::ranges::all_of(columns, is_set)) return false;
    if (given) return true;
    ValueViews values(table.columns.size());
    for (const Assignment& assignment : op.assignments) {
      if (assignment.how == Assignment::How::kSet) values[assignment.column] = assignment.value;
    }
    given = PackedRow(values);
    return true;
  };
  const bool has_facts = !table.is_only_in_postgres;
  if (const Value key =
          has_facts && gives(table.key) ? JoinColumns(table, table.key, given) : std::nullopt)
    facts.Ask(FactRef::OfRow(table, *key));
  for (size_t i = 0; has_facts && i < table.uniques.size(); ++i) {
    const Unique& unique = table.uniques[i];
    if (const Value value = gives(unique.inputs) ? UniqueValue(table, unique, given) : std::nullopt)
      facts.Ask({FactKind::kUniqueOwner, table.id, i, *value});
  }
  for (const size_t id : table.foreign_keys) {
    const ForeignKey& key = model.foreign_keys[id];
    if (const Value parent = gives(key.columns) ? Reference(model, key, given) : std::nullopt)
      facts.Ask(FactRef::OfParent(key, *parent));
  }
}

// Adds the rows that a call is likely to read. `keys` holds their texts.
void Foresee(const routine::Routine& called, const Op& op, std::deque<std::string>& keys,
             std::vector<FactRef>& refs) {
  if (called.foreseen.empty()) return;
  Row arguments(called.parameters.size());
  for (const Assignment& argument : op.assignments) arguments[argument.column] = argument.value;
  Row values;
  for (const routine::TableAccess& access : called.foreseen) {
    values.clear();
    for (const Expression& value : access.values)
      values.push_back(value.Evaluate(arguments).value_or(Value()));
    if (auto key = routine::KeyFor(access, values))
      refs.push_back(FactRef::OfRow(*access.table, keys.emplace_back(*std::move(key))));
  }
}

template <typename Visit>
void ForEachHint(const Event& event, Visit visit) {
  if (event.id) visit(event.id_hint);
  for (const Op& op : event.ops) visit(op.address.hint);
}

}  // namespace

void AskAhead(const Model& model, const routine::Library& library, std::deque<Event>& events,
              size_t first, Facts& facts) {
  std::vector<FactRef> refs;
  std::vector<FactHint*> hints;  // Null for a call's rows.
  std::deque<std::string> keys;
  for (auto event = events.begin() + static_cast<ptrdiff_t>(first); event != events.end();
       ++event) {
    if (event->id) {
      refs.push_back(FactRef::OfId(*event->id));
      hints.push_back(&event->id_hint);
    }
    for (Op& op : event->ops) {
      if (op.verb == Op::Verb::kCall) {
        const routine::Routine* called = library.listed[op.function - model.functions.data()];
        if (called != nullptr && !op.is_for_postgres) Foresee(*called, op, keys, refs);
        hints.resize(refs.size());
        continue;
      }
      if (op.verb == Op::Verb::kInsert) {
        AskForConstraints(model, op, facts);
        continue;
      }
      if (op.address.by_postgres != nullptr || op.table->is_only_in_postgres) continue;
      refs.push_back(FactRef::At(*op.table, op.address));
      hints.push_back(&op.address.hint);
    }
    if (refs.size() < kFactsAtOnce && event + 1 != events.end()) continue;
    facts.AskAll(refs);
    for (size_t i = 0; i < refs.size(); ++i) {
      if (hints[i] != nullptr) *hints[i] = refs[i].hint;
    }
    keys.clear();
    refs.clear();
    hints.clear();
  }
}

void WarmAhead(const std::deque<Event>& events, Facts& facts) {
  constexpr size_t kStep = 3;
  if (events.size() <= 3 * kStep) return;
  Prefetch(events[3 * kStep].ops.data());
  ForEachHint(events[2 * kStep], [&](FactHint hint) { facts.Warm(hint); });
  ForEachHint(events[kStep], [&](FactHint hint) { facts.WarmValue(hint); });
}

}  // namespace cellsync
