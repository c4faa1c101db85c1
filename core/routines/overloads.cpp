#include "core/routines/overloads.h"

#include <algorithm>

#include "core/model/draft.h"
#include "core/sql/typing.h"

namespace cellsync::routine {
namespace {

// By the arguments' number and names alone.
std::optional<Overload> Place(const schema::Function& function, const Fields& arguments) {
  const auto& inputs = function.inputs();
  Overload overload{.function = &function,
                    .arguments = std::vector<std::optional<Expression>>(inputs.size())};
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Field& argument = arguments[i];
    const size_t place =
        argument.name.empty()
            ? i
            : std::ranges::find(inputs, argument.name, &schema::Column::name) - inputs.begin();
    if (place >= overload.arguments.size() || overload.arguments[place]) return std::nullopt;
    overload.arguments[place] = argument.value;
  }
  for (int i = 0; i < inputs.size(); ++i) {
    if (!overload.arguments[i] && inputs[i].default_sql().empty()) return std::nullopt;
  }
  return overload;
}

bool IsExact(const Overload& overload) {
  for (int i = 0; i < overload.function->inputs_size(); ++i) {
    const std::optional<Expression>& argument = overload.arguments[i];
    if (argument &&
        (argument->untyped || !IsSameType(argument->type, TypeOf(overload.function->inputs(i)))))
      return false;
  }
  return true;
}

}  // namespace

StatusOr<Overload> ChooseOverload(const std::vector<const schema::Function*>& candidates,
                                  const Fields& arguments) {
  const std::string& name = candidates[0]->name();
  std::vector<Overload> fitting;
  for (const schema::Function* function : candidates) {
    if (function->is_variadic() || !function->unusable().empty())
      return Invalid("{}() is variadic, polymorphic or an aggregate", name);
    if (auto overload = Place(*function, arguments)) fitting.push_back(*std::move(overload));
  }
  if (fitting.size() > 1) std::erase_if(fitting, std::not_fn(IsExact));
  if (fitting.size() != 1) return Invalid("no one function {}() has just these parameters", name);
  Overload chosen = std::move(fitting[0]);
  for (int i = 0; i < chosen.function->inputs_size(); ++i) {
    std::optional<Expression>& argument = chosen.arguments[i];
    if (!argument) continue;
    ASSIGN_OR_RETURN(argument, Widened(TypeOf(chosen.function->inputs(i)), *std::move(argument)));
  }
  return chosen;
}

}  // namespace cellsync::routine
