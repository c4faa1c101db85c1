#include "core/events/arguments.h"

#include <algorithm>

#include "core/values/sqlstate.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

Rejection NoSuchParameter(const Callable& function, std::string_view name) {
  std::vector<std::string> names;
  for (const Column& parameter : function.parameters) names.push_back(parameter.name);
  return Reject(Code::kMalformed, "{} has no parameter {}{}", function.name, Quoted(name),
                Suggestion(name, names));
}

std::string NameOf(const Callable& function, size_t parameter) {
  const std::string& name = function.parameters[parameter].name;
  return name.empty() ? fmt::format("${}", parameter + 1) : name;
}

using Given = absl::InlinedVector<const Json*, 8>;

Fault Match(const Callable& function, const Json& arguments, Given& given) {
  if (arguments.IsArray() && arguments.children > given.size())
    return Reject(Code::kMalformed, "{} takes at most {} arguments", function.name, given.size());
  size_t next = 0;
  for (const Json& argument : arguments) {
    size_t place = next++;
    if (arguments.IsObject())
      place = std::ranges::find(function.parameters, argument.key, &Column::name) -
              function.parameters.begin();
    if (place == given.size() || (arguments.IsObject() && argument.key.empty()))
      return NoSuchParameter(function, argument.key);
    if (given[place] != nullptr)
      return Reject(Code::kMalformed, "argument {} is given twice", Quoted(argument.key));
    given[place] = &argument;
  }
  return std::nullopt;
}

}  // namespace

Fault ParseArguments(const Json* arguments, Op& call) {
  const Callable& function = *call.function;
  Given given(function.parameters.size());
  if (arguments != nullptr) {
    if (Fault fault = Match(function, *arguments, given)) return fault;
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] == nullptr && function.parameters[i].default_sql.empty())
      return Reject(Code::kMalformed, "{} needs the argument {}", function.name,
                    NameOf(function, i));
  }
  call.assignments.reserve(given.size());
  size_t bytes = 0;
  for (size_t i = 0; i < given.size() && bytes <= kMaxValueBytes; ++i) {
    if (given[i] == nullptr) continue;
    auto value = ParseJson(function.parameters[i].type, *given[i]);
    if (!value.ok()) {
      const Code code = IsTooLarge(value.status()) ? Code::kTooLarge : Code::kBadValue;
      return Reject(code, "argument {} of {}: {}", NameOf(function, i), function.name,
                    Message(value.status()))
          .In(code == Code::kBadValue ? SqlstateOf(value.status()) : "");
    }
    bytes += ValueView(*value).value_or("").size();
    call.assignments.push_back({.column = i, .value = *std::move(value)});
  }
  return std::nullopt;
}

}  // namespace cellsync
