#include "core/routines/aggregates.h"

#include <algorithm>
#include <array>

#include "core/routines/select_compiler.h"
#include "core/sql/functions.h"
#include "core/values/array.h"
#include "core/values/printing.h"
#include "core/values/value.h"

namespace cellsync::routine {
namespace {

using Arguments = std::vector<Expression>;
using enum Kind;

Status Refusal(const Arguments& arguments) {
  return Invalid("it is not supported for {}", arguments[0].type.Name());
}

StatusOr<Type> OnAnything(Arguments& /*arguments*/) { return Type{.kind = kBigint}; }

// A sum of floats depends on their order.
StatusOr<Type> OnSummands(Arguments& arguments) {
  if (!arguments[0].type.IsExact()) return Refusal(arguments);
  return Type{.kind = arguments[0].type.kind < kBigint ? kBigint : kNumeric};
}

StatusOr<Type> OnAveraged(Arguments& arguments) {
  RETURN_IF_ERROR(OnSummands(arguments).status());
  return Type{.kind = kNumeric};
}

StatusOr<Type> OnOrdered(Arguments& arguments) {
  const Type type = arguments[0].type.Unlimited();
  if (!type.IsNumber() && !type.IsMoment() && !type.IsText() && !type.Is(kEnum) &&
      !type.Is(kInterval))
    return Refusal(arguments);
  RETURN_IF_ERROR(CheckOrderable(arguments[0]));
  return type.Is(kVarchar) ? Type{.kind = kText} : type;
}

StatusOr<Type> OnTruths(Arguments& arguments) {
  if (!arguments[0].type.Is(kBoolean)) return Refusal(arguments);
  return arguments[0].type;
}

StatusOr<Type> OnElements(Arguments& arguments) {
  Type type = arguments[0].type.Unlimited();
  if (type.array || arguments[0].untyped) return Refusal(arguments);
  type.array = true;
  return type;
}

StatusOr<Type> OnTexts(Arguments& arguments) {
  for (Expression& argument : arguments) {
    ASSIGN_OR_RETURN(argument, Widened({.kind = kText}, std::move(argument)));
  }
  return Type{.kind = kText};
}

// Of two arguments, the first is a member's name.
StatusOr<Type> OnDocuments(Arguments& arguments) {
  if (arguments[0].untyped ||
      (arguments.size() == 2 && !arguments[0].type.IsText() && !arguments[0].type.IsInteger()))
    return Refusal(arguments);
  ASSIGN_OR_RETURN(arguments.back(), Calling("to_jsonb", {arguments.back()}));
  return Type{.kind = kJsonb};
}

StatusOr<Value> Count(const Type& /*type*/, const Rows& rows, const SessionRules& /*session*/) {
  return std::to_string(rows.size());
}

StatusOr<Value> Sum(const Type& type, const Rows& rows, const SessionRules& /*session*/) {
  std::string sum = "0";
  for (const Row& row : rows) {
    ASSIGN_OR_RETURN(sum, Calculate({.kind = type.kind < kBigint ? kBigint : kNumeric},
                                    Arithmetic::kAdd, sum, row[0].value_or("0")));
  }
  return sum;
}

StatusOr<Value> Average(const Type& type, const Rows& rows, const SessionRules& session) {
  ASSIGN_OR_RETURN(const Value sum, Sum(type, rows, session));
  return Calculate({.kind = kNumeric}, Arithmetic::kDivide, sum.value_or("0"),
                   std::to_string(rows.size()));
}

template <Comparison kBeats>
StatusOr<Value> Best(const Type& type, const Rows& rows, const SessionRules& /*session*/) {
  std::string best = rows[0][0].value_or("");
  for (const Row& row : rows) {
    if (Holds(kBeats, Compare(type, row[0].value_or(""), best))) best = row[0].value_or("");
  }
  return best;
}

StatusOr<Value> ToArray(const Type& type, const Rows& rows, const SessionRules& /*session*/) {
  std::vector<Value> elements;
  for (const Row& row : rows) elements.push_back(row[0]);
  return ArrayOf({.kind = type.kind, .array = true}, elements);
}

StatusOr<Value> Joined(const Type& /*type*/, const Rows& rows, const SessionRules& /*session*/) {
  std::string text;
  for (const Row& row : rows)
    text += (&row == rows.data() ? "" : row[1].value_or("")) + row[0].value_or("");
  return text;
}

StatusOr<Value> ToJsonbArray(const Type& /*type*/, const Rows& rows,
                             const SessionRules& /*session*/) {
  std::vector<std::string> items;
  for (const Row& row : rows) items.push_back(row[0].value_or("null"));
  return JsonbArray(items);
}

StatusOr<Value> ToJsonbObject(const Type& /*type*/, const Rows& rows,
                              const SessionRules& /*session*/) {
  JsonMembers members;
  for (const Row& row : rows) {
    if (!row[0]) return Unsure("a member's name is NULL");
    members.emplace_back(row[0].value_or(""), row[1].value_or("null"));
  }
  return JsonbObject(std::move(members));
}

constexpr auto kAggregators = std::to_array<Aggregator>({
    {"array_agg", 1, OnElements, ToArray, true},
    {"avg", 1, OnAveraged, Average},
    {"bool_and", 1, OnTruths, Best<Comparison::kLt>},
    {"bool_or", 1, OnTruths, Best<Comparison::kGt>},
    {"count", 1, OnAnything, Count},
    {"every", 1, OnTruths, Best<Comparison::kLt>},
    {"jsonb_agg", 1, OnDocuments, ToJsonbArray, true},
    {"jsonb_object_agg", 2, OnDocuments, ToJsonbObject, true},
    {"max", 1, OnOrdered, Best<Comparison::kGt>},
    {"min", 1, OnOrdered, Best<Comparison::kLt>},
    {"string_agg", 2, OnTexts, Joined},
    {"sum", 1, OnSummands, Sum},
});

Status CompileParts(Builder& builder, const PgQuery__FuncCall& call, Aggregate& aggregate) {
  if (call.agg_star != 0 && aggregate.aggregator->name == "count")
    aggregate.arguments.push_back(Constant({.kind = kInteger}, "1"));
  for (const SqlNode* node : Nodes(call.args, call.n_args)) {
    ASSIGN_OR_RETURN(aggregate.arguments.emplace_back(), builder.Compile(*node));
    if (aggregate.arguments.back().type.IsOpaque()) return Refusal(aggregate.arguments);
  }
  if (call.agg_filter != nullptr) {
    ASSIGN_OR_RETURN(aggregate.filter, builder.Condition(*call.agg_filter));
  }
  for (const SqlNode* node : Nodes(call.agg_order, call.n_agg_order)) {
    ASSIGN_OR_RETURN(Expression value, builder.Compile(*node->sort_by->node));
    ASSIGN_OR_RETURN(aggregate.order.emplace_back(), SortKeyOf(*node->sort_by, std::move(value)));
  }
  if (aggregate.arguments.size() != aggregate.aggregator->arguments)
    return Invalid("it has the wrong number of arguments");
  const Type& type = aggregate.arguments[0].type;
  if (aggregate.is_distinct && (aggregate.aggregator->name != "count" || type.Element().Is(kJson)))
    return Invalid("DISTINCT is supported only for count()");
  // With columns of an outer query alone, it would be that query's aggregate.
  Columns slots;
  for (const Expression& argument : aggregate.arguments) argument.CollectColumns(slots);
  const bool is_inner = builder.names.levels.size() > 1;
  if (is_inner && !slots.empty() && std::ranges::max(slots) < builder.first_aggregated_slot)
    return Invalid("it has no column of its own query");
  return OkStatus();
}

}  // namespace

bool IsAggregate(std::string_view name) {
  return std::ranges::count(kAggregators, name, &Aggregator::name) > 0;
}

StatusOr<Expression> CompileAggregate(Builder& builder, std::string_view name,
                                      const PgQuery__FuncCall& call) {
  if (call.over != nullptr) return Invalid("window functions are not supported");
  Query* const query = std::exchange(builder.aggregating, nullptr);
  if (query == nullptr) return Invalid("{}() cannot stand here", name);
  Aggregate aggregate{.aggregator = std::ranges::find(kAggregators, name, &Aggregator::name),
                      .is_distinct = call.agg_distinct != 0};
  const Status status = CompileParts(builder, call, aggregate);
  const auto type = status.ok() ? aggregate.aggregator->compile(aggregate.arguments) : status;
  if (!type.ok()) return Within(fmt::format("{}()", name), type.status());
  builder.aggregating = query;
  Expression result = builder.NewSlot(*type, CollationOf(aggregate.arguments[0]));
  aggregate.slot = result.column;
  query->is_grouped = true;
  query->aggregates.push_back(std::move(aggregate));
  return result;
}

StatusOr<Value> AddUp(const Aggregate& aggregate, Rows rows, const SessionRules& session) {
  const Aggregator& aggregator = *aggregate.aggregator;
  const Type& type = aggregate.arguments[0].type;
  TextSet seen;
  std::erase_if(rows, [&](const Row& row) {
    if (!row[0]) return !aggregator.takes_nulls;
    return aggregate.is_distinct &&
           !seen.insert(KeyText(type.Unlimited(), row[0].value_or(""))).second;
  });
  if (rows.empty() && aggregator.name != "count") return Value();
  return aggregator.add_up(type, rows, session);
}

}  // namespace cellsync::routine
