#include "core/query/query_plan.h"

#include <algorithm>
#include <set>

#include "core/base/setting_text.h"
#include "core/keyspace/ranking.h"
#include "core/model/row_keys.h"
#include "core/query/rank_ranges.h"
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
    for (const Select::From& from : select_.from) {
      if (from.table->is_unbuilt) return StillBuilding(*from.table);
    }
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
    plan_.counts_index = plan_.access.is_exact && OnlyCounts();
    BreakTiesAsRanking();
    plan_.access.has_columns = RankingHasColumns();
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

  bool SortsBy(const SortKey& key, size_t column) const {
    return key.column == column || equal_.contains({key.column, column});
  }

  bool OnlyCounts() const {
    const auto counts = [](const Select::Output& output) {
      return output.what == Select::Output::What::kCount;
    };
    return plan_.join == nullptr && std::ranges::all_of(select_.outputs, counts);
  }

  static bool OrdersFully(const Access& access) {
    return access.follows_order && access.index->IsRanking() &&
           access.sort_fields == access.index->ranking.size();
  }

  // The least is the best.
  std::tuple<bool, bool, By, bool, bool, bool> Rank(const Access& access) const {
    const bool is_partial = access.index != nullptr && access.index->predicate;
    const bool narrows = access.by < By::kSorted || access.ranges || is_partial;
    const bool is_counted = access.is_exact && OnlyCounts();
    const bool ends_early = access.is_exact && OrdersFully(access) && select_.limit;
    const bool is_direct = access.by <= By::kUnique || is_counted || ends_early;
    return {!is_direct,          !narrows, access.by, !access.ranges, !access.follows_order,
            !OrdersFully(access)};
  }

  // Finds how far ORDER BY agrees with a ranking. A column with one value has no say.
  void MatchOrder(const Select::From& from, const Restrictions& known, Access& access) const {
    const std::vector<SortKey>& ranking = access.index->ranking;
    access.sort_fields = ranking.size();
    size_t field = 0;
    for (const SortKey& key : select_.order) {
      if (&select_.Holder(key.column) == &from && known.IsFixed(key.column - from.first_column))
        continue;
      while (field < ranking.size() && known.IsFixed(ranking[field].column)) ++field;
      if (field == ranking.size()) break;
      const Column& column = from.table->columns[ranking[field].column];
      const bool backwards = key.descending != ranking[field].descending;
      const bool nulls_agree =
          column.not_null || (key.nulls_first != ranking[field].nulls_first) == backwards;
      const bool agrees = SortsBy(key, from.first_column + ranking[field].column) && nulls_agree &&
                          CanOrderIndex(column.type) &&
                          (!access.follows_order || backwards == access.backwards);
      if (!agrees) {
        if (access.follows_order) access.sort_fields = field;
        return;
      }
      access.follows_order = true;
      access.backwards = backwards;
      ++field;
    }
  }

  bool RankingHasColumns() const {
    const Grouping* index = plan_.access.index;
    if (index == nullptr || !index->IsRanking()) return false;
    const Select::From& from = select_.from[plan_.driver];
    const std::vector<bool> needed = select_.NeededColumns(true);
    for (size_t column = 0; column < from.table->columns.size(); ++column) {
      if (needed[from.first_column + column] && !RankingHas(*from.table, *index, column))
        return false;
    }
    return true;
  }

  // Otherwise every row of the last tie would have to be read.
  void BreakTiesAsRanking() {
    if (!OrdersFully(plan_.access)) return;
    const bool backwards = plan_.access.backwards;
    for (const SortKey& key : plan_.access.index->ranking) {
      plan_.select.order.push_back({.column = select_.from[plan_.driver].first_column + key.column,
                                    .descending = key.descending != backwards,
                                    .nulls_first = key.nulls_first != backwards});
    }
  }

  Access ThroughIndex(const Select::From& from, const Restrictions& known, const Grouping& index,
                      const Combinations& groups) const {
    Access access{.by = By::kGroups,
                  .values = Spelt(
                      groups, [&](const Row& row) { return GroupOf(*from.table, index.by, row); }),
                  .index = &index};
    if (!index.IsSorted()) return access;
    access.by = index.by.empty() ? By::kSorted : By::kSortedGroups;
    const std::vector<const Expression*> conditions = known.Beyond(index, groups);
    if (index.column) {
      access.ranges = known.Ranges(*index.column);
      access.follows_order =
          !select_.order.empty() && SortsBy(select_.order[0], from.first_column + *index.column);
      access.is_exact = access.ranges && known.SharpBounds(*index.column) == conditions.size() &&
                        std::ranges::count(index.by, *index.column) == 0 && !index.predicate;
      return access;
    }
    RankRanges found = RangesOfRanking(from, index, conditions);
    access.ranges = std::move(found.ranges);
    const size_t streams = access.values.size() * (access.ranges ? access.ranges->size() : 1);
    access.is_exact = found.is_exact && streams <= Access::kMostStreams;
    MatchOrder(from, known, access);
    return access;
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
      if (unique.is_unbuilt || !can_look_up(rows)) continue;
      accesses.push_back(
          {.by = By::kUnique,
           .values =
               Spelt(*rows, [&](const Row& row) { return UniqueValue(table, unique, row, false); }),
           .unique = &unique});
    }
    for (const size_t id : table.foreign_keys) {
      const ForeignKey& key = model_.foreign_keys[id];
      const auto rows = known.Pinned(key.columns, false);
      if (key.is_unbuilt || !can_look_up(rows)) continue;
      accesses.push_back(
          {.by = By::kReference,
           .values = Spelt(*rows, [&](const Row& row) { return Reference(model_, key, row); }),
           .foreign_key = &key});
    }
    for (const Grouping& index : table.indexes) {
      if (index.is_unbuilt || (index.predicate && !known.Requires(*index.predicate))) continue;
      const auto rows = known.Pinned(index.by, true);
      if (!can_look_up(rows)) continue;
      Access access = ThroughIndex(from, known, index, *rows);
      if (!index.by.empty() || index.predicate || access.ranges || access.follows_order)
        accesses.push_back(std::move(access));
    }
    return accesses;
  }

  // No condition but the join's, and no order but a primary key's.
  bool WantsEveryRow() const {
    const auto is_key = [&](const SortKey& key) {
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
          counter.by.size() != select_.conditions.size() || counter.is_unbuilt)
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
      if (model_.HasUnbuiltPart(*from.table)) return StillBuilding(*from.table);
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

Status StillBuilding(const Table& table) {
  return Unavailable("keys of table {} are being built after a change; try again shortly",
                     table.name);
}

StatusOr<QueryPlan> PlanQuery(const Model& model, const SqlSyntax& syntax,
                              const QueryInput& input) {
  QueryPlan plan;
  ASSIGN_OR_RETURN(plan.select, BindSelect(model, syntax, input));
  RETURN_IF_ERROR(AccessChooser(model, plan).Plan());
  return plan;
}

}  // namespace cellsync
