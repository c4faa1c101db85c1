#include "core/query/query_plan.h"

#include <algorithm>
#include <set>

#include "core/base/setting_text.h"
#include "core/model/row_keys.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

using By = Access::By;
using Op = Expression::Op;
using ColumnPairs = std::set<std::pair<size_t, size_t>>;

template <typename Spell>
std::vector<std::string> Spelt(const Combinations& rows, Spell spell) {
  std::set<std::string> texts;
  for (size_t i = 0; i < rows.Count(); ++i) {
    if (const Value text = spell(rows.At(i))) texts.insert(*text);
  }
  return {texts.begin(), texts.end()};
}

Value GroupOf(const Table& table, const Columns& by, const Row& row) {
  const std::vector<std::string> groups = Groups(table, by, row);
  return groups.empty() ? Value() : groups[0];
}

// Each pair is in it both ways round.
ColumnPairs EqualColumns(const Select& select) {
  ColumnPairs pairs;
  for (const Expression& condition : select.conditions) {
    if (condition.op != Op::kCompare || condition.comparison != Comparison::kEq) continue;
    const Expression* left = UnderlyingColumn(condition.operands[0]);
    const Expression* right = UnderlyingColumn(condition.operands[1]);
    if (left != nullptr && right != nullptr)
      pairs.insert({{left->column, right->column}, {right->column, left->column}});
  }
  return pairs;
}

class AccessChooser {
 public:
  AccessChooser(const Model& model, QueryPlan& plan)
      : model_(model), plan_(plan), select_(plan.select), equal_(EqualColumns(select_)) {}

  Status Plan() {
    ASSIGN_OR_RETURN(const size_t child, FindJoin());
    std::optional<Access> best;
    for (size_t side = 0; side < select_.from.size(); ++side) {
      for (Access& access : AccessesOf(select_.from[side])) {
        if (best && Rank(*best) <= Rank(access)) continue;
        best = std::move(access);
        plan_.driver = side;
      }
    }
    if (!best) plan_.driver = child;
    plan_.driver_is_child = plan_.driver == child;
    plan_.access = best.value_or(Access());
    FindCounters();
    return best || !plan_.tallied.empty() || WantsEveryRow() ? OkStatus() : Refusal();
  }

 private:
  // Returns the side that refers to the other.
  StatusOr<size_t> FindJoin() {
    if (select_.from.size() == 1) return 0;
    for (size_t side = 0; side < 2; ++side) {
      const Select::From& child = select_.from[side];
      const Select::From& parent = select_.from[1 - side];
      for (const size_t id : child.table->foreign_keys) {
        const ForeignKey& key = model_.foreign_keys[id];
        const auto are_equal = [&](size_t a, size_t b) {
          return equal_.contains({child.first_column + a, parent.first_column + b});
        };
        if (key.parent != parent.table->id ||
            !std::ranges::equal(key.columns, key.parent_columns, are_equal))
          continue;
        plan_.join = &key;
        return side;
      }
    }
    return Invalid("a join must set the columns of a foreign key equal to those that it refers to");
  }

  bool IsFirstSortKey(size_t column) const {
    return !select_.order.empty() && (select_.order[0].column == column ||
                                      equal_.contains({select_.order[0].column, column}));
  }

  static std::tuple<bool, By, bool, bool> Rank(const Access& access) {
    const bool narrows = access.by < By::kSorted || access.ranges;
    return {!narrows, access.by, !access.ranges, !access.follows_order};
  }

  std::vector<Access> AccessesOf(const Select::From& from) const {
    const Table& table = *from.table;
    const Restrictions known(select_, from);
    std::vector<Access> accesses;
    const auto can_look_up = [&](const std::optional<Combinations>& rows) {
      if (rows && rows->AreTooMany()) accesses.push_back({.by = By::kScan});
      return rows && !rows->AreTooMany();
    };
    if (const auto rows = known.Pinned(table.key, false); can_look_up(rows)) {
      accesses.push_back({.by = By::kKey, .values = Spelt(*rows, [&](const Row& row) {
                                            return RowKey(table, row);
                                          })});
    }
    for (const Unique& unique : table.uniques) {
      const auto rows = known.Pinned(unique);
      if (!can_look_up(rows)) continue;
      accesses.push_back(
          {.by = By::kUnique,
           .values =
               Spelt(*rows, [&](const Row& row) { return UniqueValue(table, unique, row, false); }),
           .unique = &unique});
    }
    for (const size_t id : table.foreign_keys) {
      const ForeignKey& key = model_.foreign_keys[id];
      const auto rows = known.Pinned(key.columns, false);
      if (!can_look_up(rows)) continue;
      accesses.push_back(
          {.by = By::kReference,
           .values = Spelt(*rows, [&](const Row& row) { return Reference(model_, key, row); }),
           .foreign_key = &key});
    }
    for (const Grouping& index : table.indexes) {
      const auto rows = known.Pinned(index.by, true);
      if (!can_look_up(rows)) continue;
      Access access{
          .by = By::kGroups,
          .values = Spelt(*rows, [&](const Row& row) { return GroupOf(table, index.by, row); }),
          .index = &index};
      if (index.column) {
        access.by = index.by.empty() ? By::kSorted : By::kSortedGroups;
        access.ranges = known.Ranges(*index.column);
        access.follows_order = IsFirstSortKey(from.first_column + *index.column);
      }
      if (!index.by.empty() || access.ranges || access.follows_order)
        accesses.push_back(std::move(access));
    }
    return accesses;
  }

  // No condition but the join's, and no order but a primary key's.
  bool WantsEveryRow() const {
    const auto is_key = [&](const Select::SortKey& key) {
      const Select::From& from = select_.Holder(key.column);
      return from.table->IsKey(key.column - from.first_column);
    };
    return select_.conditions.size() == (plan_.join != nullptr ? plan_.join->columns.size() : 0) &&
           std::ranges::all_of(select_.order, is_key);
  }

  std::optional<Tallied> CounterFor(const Select::Output& output, const Restrictions& known) const {
    const Table& table = *select_.from[0].table;
    const bool counts = output.what == Select::Output::What::kCount;
    if (counts && select_.conditions.empty()) return Tallied();
    // A counter does not keep the scale that sum() would print.
    if (!counts && !KeyTextIsValue(table.columns[output.column].type)) return std::nullopt;
    for (const Grouping& counter : table.counters) {
      const auto rows = known.Pinned(counter.by, true);
      if (counter.column != (counts ? std::nullopt : std::optional(output.column)) ||
          counter.by.size() != select_.conditions.size())
        continue;
      if (rows && rows->Count() == 1)
        return Tallied{.counter = &counter,
                       .group = GroupOf(table, counter.by, rows->At(0)).value_or("")};
    }
    return std::nullopt;
  }

  void FindCounters() {
    if (!select_.Aggregates() || plan_.join != nullptr) return;
    const Restrictions known(select_, select_.from[0]);
    for (const Select::Output& output : select_.outputs) {
      const auto tallied = CounterFor(output, known);
      if (!tallied) return plan_.tallied.clear();
      plan_.tallied.push_back(*tallied);
    }
  }

  Status Refusal() const {
    for (const Select::From& from : select_.from) {
      if (const auto setting = Restrictions(select_, from).IndexToAdd()) {
        return Invalid(
            "no index answers this query; put this under [tables.{}] and run `cellsync migrate`:\n "
            "   {}",
            TomlKey(from.table->name), *setting);
      }
    }
    return Invalid(
        "no index can answer this query: it needs =, IN, a range, LIKE 'prefix%' or = ANY(array) "
        "on a column, joined to the rest by AND");
  }

  const Model& model_;
  QueryPlan& plan_;
  const Select& select_;
  const ColumnPairs equal_;
};

}  // namespace

StatusOr<QueryPlan> PlanQuery(const Model& model, const std::string& sql) {
  QueryPlan plan;
  ASSIGN_OR_RETURN(plan.select, ParseSelect(model, sql));
  RETURN_IF_ERROR(AccessChooser(model, plan).Plan());
  return plan;
}

}  // namespace cellsync
