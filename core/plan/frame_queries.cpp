// Finding, joining, grouping and sorting rows.
#include "core/model/row_keys.h"
#include "core/plan/frame.h"
#include "core/routines/aggregates.h"
#include "core/routines/row_functions.h"
#include "core/values/array.h"
#include "core/values/value.h"

namespace cellsync::routine {
namespace {

using By = TableAccess::By;

// Of one owner, reference or group. PostgreSQL has better ways with more.
constexpr size_t kMostRowsOfGroup = 5000;
constexpr size_t kWorkOfRow = 8;

// NULL if no row can have it. One that was rounded finds a row that the conditions then refuse.
Value AsStored(const Type& from, const Type& to, const Value& value) {
  if (!value || (from.IsInteger() && to.IsInteger())) return value;
  auto stored = Cast(from, to, *value);
  return stored.ok() ? Value(*std::move(stored)) : std::nullopt;
}

// The sort keys stand at the end of each row, and are taken off.
void Sort(const std::vector<SortKey>& order, Rows& rows) {
  if (order.empty() || rows.empty()) return;
  const size_t first = rows[0].size() - order.size();
  std::ranges::stable_sort(rows, [&](const Row& left, const Row& right) {
    for (size_t i = 0; i < order.size(); ++i) {
      const SortKey& key = order[i];
      const int comparison = CompareForSort(key.value.type, left[first + i], right[first + i],
                                            key.descending, key.nulls_first);
      if (comparison != 0) return comparison < 0;
    }
    return false;
  });
  for (Row& row : rows) row.resize(first);
}

// Without ORDER BY any order is right, and this one is the same on every run.
void SortByKey(const Table& table, std::vector<PackedRow>& rows) {
  const auto compare = [&](const PackedRow& left, const PackedRow& right) {
    for (const size_t column : table.key) {
      const int order = Compare(table.columns[column].type, left[column].value_or(""),
                                right[column].value_or(""));
      if (order != 0) return order;
    }
    return 0;
  };
  std::ranges::sort(rows, [&](const PackedRow& left, const PackedRow& right) {
    return compare(left, right) < 0;
  });
  const auto repeated = std::ranges::unique(
      rows,
      [&](const PackedRow& left, const PackedRow& right) { return compare(left, right) == 0; });
  rows.erase(repeated.begin(), repeated.end());
}

// A row with only the access's columns.
std::optional<Row> Probe(const TableAccess& access, const Row& values) {
  Row probe(access.table->columns.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t column = access.columns[i];
    probe[column] =
        AsStored(access.values[i].type.Element(), access.table->columns[column].type, values[i]);
    if (!probe[column]) return std::nullopt;
  }
  return probe;
}

// The rows of a group so far: for each aggregate, its arguments and sort keys.
struct Group {
  Row by;
  std::vector<Rows> inputs;
};

}  // namespace

std::optional<std::string> KeyFor(const TableAccess& access, const Row& values) {
  const Table& table = *access.table;
  if (values.size() == 1 && table.columns[table.key[0]].type.IsInteger() &&
      access.values[0].type.IsInteger())
    return values[0];
  const std::optional<Row> probe = Probe(access, values);
  return probe ? std::optional(RowKey(table, *probe)) : std::nullopt;
}

Status Frame::FindBy(const TableAccess& access, const Row& values, std::vector<PackedRow>& rows) {
  const Table& table = *access.table;
  const auto add = [&](const Address& address) {
    for (Transaction::Found& found : bench_.transaction.Find(table, address))
      rows.push_back(std::move(found.row));
    RETURN_IF_ERROR(bench_.Fail(bench_.transaction.TestBytes()));
    return bench_.Spend(kWorkOfRow);
  };
  if (access.by == By::kKey) {
    std::optional<std::string> key = KeyFor(access, values);
    return key ? add({.text = *std::move(key)}) : OkStatus();
  }
  const std::optional<Row> probe = Probe(access, values);
  if (!probe) return OkStatus();
  if (access.by == By::kUnique)
    return add(
        {.unique = access.part,
         .text = UniqueValue(table, table.uniques[access.part], *probe, false).value_or("")});
  const bool is_reference = access.by == By::kForeignKey;
  const Value group = is_reference
                          ? Reference(bench_.model, bench_.model.foreign_keys[access.part], *probe)
                          : JoinColumns(table, access.columns, *probe);
  const FactId id = FactId::Of(is_reference ? FactId::Kind::kReferrers : FactId::Kind::kMembers,
                               table.id, access.part, group.value_or(""));
  std::optional<std::vector<std::string>> keys = bench_.facts.Referrers(id, kMostRowsOfGroup);
  if (!keys) return Unsure("the group has too many rows");
  for (std::string& key : *keys) RETURN_IF_ERROR(add({.text = std::move(key)}));
  return OkStatus();
}

StatusOr<std::vector<PackedRow>> Frame::Find(const TableAccess& access) {
  if (reach_ == Reach::kNone) return Unsure("it would see half of a statement");
  ASSIGN_OR_RETURN(Row values, EvaluateAll(access.values));
  std::vector<PackedRow> rows;
  const auto list =
      std::ranges::find_if(access.values, [](const Expression& value) { return value.type.array; });
  if (list == access.values.end()) {
    RETURN_IF_ERROR(FindBy(access, values, rows));
  } else {
    Value& one = values[list - access.values.begin()];
    for (Value& element : Elements(list->type, one.value_or("[]"))) {
      one = std::move(element);
      RETURN_IF_ERROR(FindBy(access, values, rows));
    }
  }
  for (const TableAccess& other : access.others) {
    ASSIGN_OR_RETURN(std::vector<PackedRow> more, Find(other));
    std::ranges::move(more, std::back_inserter(rows));
  }
  if (rows.size() > 1) SortByKey(*access.table, rows);
  return rows;
}

Status Frame::Load(const Table& table, size_t first_slot, RowView row) {
  for (size_t column = 0; column < table.columns.size(); ++column) {
    if (!routine_.is_read[first_slot + column]) continue;
    const ValueView value = row[column];
    const Type& type = table.columns[column].type;
    if (type.array && !type.Element().IsJson() && value.value_or("").find("[[") == 0)
      return Unsure("the array has several dimensions");
    bench_.circumstances.work += value.value_or("").size() / 64;
    slots_[first_slot + column] = value;
  }
  return OkStatus();
}

StatusOr<Rows> Frame::RowsOf(const Source& source) {
  if (const auto* query = std::get_if<std::shared_ptr<Query>>(&source.rows)) return Select(**query);
  if (const auto* call = std::get_if<RoutineCall>(&source.rows)) {
    const auto& site = std::get<CallSite>(routine_.outsides[call->site]);
    ASSIGN_OR_RETURN(Rows rows, Call(site));
    if (!site.routine->returns_set) rows.resize(1, Row(source.width));
    return rows;
  }
  const auto& call = std::get<RowCall>(source.rows);
  ASSIGN_OR_RETURN(Row values, EvaluateAll(call.arguments));
  std::vector<std::string> arguments;
  for (Value& value : values) {
    if (!value && call.function->name != "unnest") return Rows();
    arguments.push_back(std::move(value).value_or("[]"));
  }
  ASSIGN_OR_RETURN(Rows rows, call.function->rows(call, arguments));
  RETURN_IF_ERROR(bench_.Spend(2 * rows.size()));
  return rows;
}

StatusOr<bool> Frame::ForEachRow(const Source& source, Visit visit) {
  if (const auto* access = std::get_if<TableAccess>(&source.rows)) {
    ASSIGN_OR_RETURN(const std::vector<PackedRow> rows, Find(*access));
    for (const PackedRow& row : rows) {
      if (source.is_target) target_ = row;
      RETURN_IF_ERROR(Load(*access->table, source.first_slot, row));
      ASSIGN_OR_RETURN(const bool wants_more, visit());
      if (!wants_more) return false;
    }
    return true;
  }
  ASSIGN_OR_RETURN(Rows rows, RowsOf(source));
  for (Row& row : rows) {
    std::ranges::move(row, slots_.begin() + static_cast<ptrdiff_t>(source.first_slot));
    ASSIGN_OR_RETURN(const bool wants_more, visit());
    if (!wants_more) return false;
  }
  return true;
}

StatusOr<bool> Frame::Join(const Query& query, size_t next, Visit visit) {
  RETURN_IF_ERROR(bench_.Spend(1));
  if (next == query.sources.size()) return visit();
  const Source& source = query.sources[next];
  const auto go_on = [&]() -> StatusOr<bool> {
    ASSIGN_OR_RETURN(const bool passes, AllHold(source.filters));
    return passes ? Join(query, next + 1, visit) : true;
  };
  bool has_match = false;
  ASSIGN_OR_RETURN(const bool wants_more, ForEachRow(source, [&]() -> StatusOr<bool> {
                     ASSIGN_OR_RETURN(const bool matches, AllHold(source.join_conditions));
                     has_match = has_match || matches;
                     return matches ? go_on() : true;
                   }));
  if (has_match || !source.is_outer) return wants_more;
  std::ranges::fill(std::span(slots_).subspan(source.first_slot, source.width), std::nullopt);
  return go_on();
}

Status Frame::ForEachMatch(const Query& query, Visit visit) {
  ASSIGN_OR_RETURN(const bool passes, AllHold(query.filters));
  return passes ? Join(query, 0, visit).status() : OkStatus();
}

StatusOr<Row> Frame::Keyed(const std::vector<Expression>& values,
                           const std::vector<SortKey>& order) {
  constexpr size_t kWorkOfSorting = 32;
  ASSIGN_OR_RETURN(Row row, EvaluateAll(values));
  for (const SortKey& key : order) {
    ASSIGN_OR_RETURN(row.emplace_back(), Evaluate(key.value));
    bench_.circumstances.work += kWorkOfSorting;
  }
  return row;
}

Status Frame::ForEachGroup(const Query& query, Visit visit) {
  std::vector<Group> groups;
  TextMap<size_t> numbers;
  RETURN_IF_ERROR(ForEachMatch(query, [&]() -> StatusOr<bool> {
    ASSIGN_OR_RETURN(Row by, EvaluateAll(query.group_by));
    std::string name;
    for (size_t i = 0; i < by.size(); ++i)
      name += ":" + (by[i] ? Escape(KeyText(query.group_by[i].type.Unlimited(), by[i].value_or("")))
                           : "");
    const auto [number, is_new] = numbers.try_emplace(name, groups.size());
    if (is_new)
      groups.push_back({.by = std::move(by), .inputs = std::vector<Rows>(query.aggregates.size())});
    for (size_t i = 0; i < query.aggregates.size(); ++i) {
      const Aggregate& aggregate = query.aggregates[i];
      ASSIGN_OR_RETURN(const bool counts, aggregate.filter ? Holds(*aggregate.filter) : true);
      if (!counts) continue;
      ASSIGN_OR_RETURN(groups[number->second].inputs[i].emplace_back(),
                       Keyed(aggregate.arguments, aggregate.order));
    }
    return true;
  }));
  if (groups.empty() && query.group_by.empty())
    groups.push_back({.by = {}, .inputs = std::vector<Rows>(query.aggregates.size())});
  for (Group& group : groups) {
    for (size_t i = 0; i < group.by.size(); ++i)
      slots_[query.group_by[i].column] = std::move(group.by[i]);
    for (size_t i = 0; i < group.inputs.size(); ++i) {
      const Aggregate& aggregate = query.aggregates[i];
      Sort(aggregate.order, group.inputs[i]);
      ASSIGN_OR_RETURN(slots_[aggregate.slot],
                       AddUp(aggregate, std::move(group.inputs[i]), bench_.circumstances.session));
    }
    ASSIGN_OR_RETURN(const bool passes, query.having ? Holds(*query.having) : true);
    ASSIGN_OR_RETURN(const bool wants_more, passes ? visit() : true);
    if (!wants_more) break;
  }
  return OkStatus();
}

StatusOr<size_t> Frame::CountOf(const std::optional<Expression>& count, size_t otherwise) {
  ASSIGN_OR_RETURN(const Value value, count ? Evaluate(*count) : Value());
  if (!value) return otherwise;
  if (value->starts_with('-')) return Invalid("LIMIT or OFFSET is negative");
  return ToNumber<size_t>(*value).value_or(0);
}

// PostgreSQL may work out rows that it does not give, and fail on them. So all are worked out here.
StatusOr<Rows> Frame::Select(const Query& query, size_t most) {
  ASSIGN_OR_RETURN(const size_t offset, CountOf(query.offset, 0));
  ASSIGN_OR_RETURN(const size_t limit, CountOf(query.limit, SIZE_MAX));
  const bool asks_for_any = query.outputs.empty() && offset == 0 && most == 1;
  Rows rows;
  const auto add = [&]() -> StatusOr<bool> {
    ASSIGN_OR_RETURN(rows.emplace_back(), Keyed(query.outputs, query.order));
    return !asks_for_any;
  };
  RETURN_IF_ERROR(query.is_grouped ? ForEachGroup(query, add) : ForEachMatch(query, add));
  Sort(query.order, rows);
  rows.erase(rows.begin(), rows.begin() + static_cast<ptrdiff_t>(std::min(offset, rows.size())));
  rows.resize(std::min({rows.size(), limit, most}));
  return rows;
}

}  // namespace cellsync::routine
