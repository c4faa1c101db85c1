#include <set>

#include "core/model/draft.h"

namespace cellsync {
namespace {

Callable MakeCallable(const schema::Functions& all, const schema::Functions::Listed& listed) {
  Callable callable{.name = listed.name(), .problem = listed.problem(), .oid = listed.oid()};
  const auto source = std::ranges::find(all.definitions(), listed.oid(), &schema::Function::oid);
  if (source == all.definitions().end()) return callable;
  if (!source->unusable().empty())
    callable.problem = fmt::format("{} is {}", source->sql_name(), source->unusable());
  callable.sql_name = source->sql_name();
  callable.is_variadic = source->is_variadic();
  callable.returns_set = source->returns_set();
  callable.returns_void = source->returns_void();
  for (const schema::Column& input : source->inputs()) {
    callable.parameters.push_back({.name = input.name(),
                                   .type = TypeOf(input),
                                   .cast_type = input.cast_type(),
                                   .default_sql = input.default_sql()});
  }
  return callable;
}

}  // namespace

void AddFunctions(const schema::Functions& source, Model& model) {
  model.function_sources = std::make_shared<const schema::Functions>(source);
  for (const auto& listed : source.listed())
    model.functions.push_back(MakeCallable(source, listed));
  std::set<size_t> sequences;
  for (const Table& table : model.tables) {
    if (std::ranges::count(source.names(), table.oid, &schema::Functions::Named::oid) == 0)
      continue;
    for (const Column& column : table.columns) {
      if (column.sequence) sequences.insert(*column.sequence);
    }
  }
  model.sequences_of_functions.assign(sequences.begin(), sequences.end());
}

Status CheckCallable(const Model& model) {
  for (const Callable& function : model.functions) {
    if (!function.problem.empty())
      return Invalid("function {}: {}", function.name, function.problem);
  }
  return OkStatus();
}

}  // namespace cellsync
