// A jsonb is held as PostgreSQL prints it, so its first character tells its shape.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "core/sql/functions.h"
#include "core/values/array.h"
#include "core/values/decimal.h"
#include "core/values/json.h"
#include "core/values/printing.h"

namespace cellsync {
namespace {

using Compiled = StatusOr<Expression>;
using Member = JsonMembers::value_type;
using enum Kind;

// A literal alone could be of json or jsonb.
template <Kind kResult, Kind... kOthers>
Compiled OnJsonb(Expression call) {
  if (call.operands[0].untyped) return Unsupported(call);
  return Typed<kResult, kJsonb, kOthers...>(std::move(call));
}

template <Kind kResult>
Compiled OnTwoJsonbs(Expression call) {
  if (call.operands[0].untyped && call.operands[1].untyped) return Unsupported(call);
  return Typed<kResult, kJsonb, kJsonb>(std::move(call));
}

// After the path come jsonb_set's value and flag.
template <Kind kResult>
Compiled OnPath(Expression call) {
  const std::array<Type, 4> types = {
      {{.kind = kJsonb}, {.kind = kText, .array = true}, {.kind = kJsonb}, {.kind = kBoolean}}};
  if (call.operands.size() == 2 && call.operands[0].untyped) return Unsupported(call);
  for (size_t i = 0; i < call.operands.size(); ++i) {
    ASSIGN_OR_RETURN(call.operands[i], Widened(types.at(i), std::move(call.operands[i])));
  }
  return Giving({.kind = kResult}, std::move(call));
}

template <Kind kResult>
Compiled OnValues(Expression call) {
  const bool has_opaque = std::ranges::any_of(call.operands, &Type::IsOpaque, &Expression::type);
  const bool lacks_type = call.function->name == "to_jsonb" && call.operands[0].untyped;
  return has_opaque || lacks_type ? Compiled(Unsupported(call))
                                  : Giving({.kind = kResult}, std::move(call));
}

bool IsObject(std::string_view jsonb) { return jsonb.starts_with('{'); }
bool IsArray(std::string_view jsonb) { return jsonb.starts_with('['); }

// It lasts until the next call.
StatusOr<const Json*> Document(std::string_view jsonb) {
  thread_local JsonParser parser;
  return parser.Parse(jsonb);
}

std::string Rebuilt(std::string_view like, JsonMembers children) {
  if (IsObject(like)) return JsonbObject(std::move(children));
  std::vector<std::string> items;
  for (Member& child : children) items.push_back(std::move(child.second));
  return JsonbArray(items);
}

// A negative index counts from the end.
std::optional<size_t> Place(int64_t index, size_t size) {
  if (index < 0) index += static_cast<int64_t>(size);
  return index >= 0 && std::cmp_less(index, size) ? std::optional<size_t>(index) : std::nullopt;
}

const Json* Item(const Json& array, int64_t index) {
  const std::optional<size_t> place = Place(index, array.children);
  if (!place) return nullptr;
  Json::Iterator item = array.begin();
  for (size_t i = 0; i < *place; ++i) ++item;
  return &*item;
}

StatusOr<Value> Extracted(const Call& call, const Json* json) {
  const bool as_text = call.node.type.IsText();
  if (json == nullptr || (as_text && json->IsNull())) return Value();
  if (as_text && json->IsString()) return std::string(json->text);
  return PrintJson(*json, JsonStyle::kJsonb);
}

StatusOr<Value> Typeof(const Call& call) {
  // In the order of Json::Shape.
  constexpr std::array kNames = {"null", "boolean", "number", "string", "array", "object"};
  ASSIGN_OR_RETURN(const Json* json, Document(call[0]));
  return kNames.at(static_cast<size_t>(json->shape));
}

StatusOr<Value> ByName(const Call& call) {
  ASSIGN_OR_RETURN(const Json* json, Document(call[0]));
  return Extracted(call, json->IsObject() ? json->Find(call[1]) : nullptr);
}

// PostgreSQL holds a scalar as an array of one, and that shows here.
StatusOr<Value> ByIndex(const Call& call) {
  ASSIGN_OR_RETURN(const Json* json, Document(call[0]));
  if (json->IsScalar()) return LeftToPostgres(call);
  return Extracted(call, json->IsArray() ? Item(*json, call.Integer(1)) : nullptr);
}

StatusOr<Value> ByPath(const Call& call) {
  ASSIGN_OR_RETURN(const Json* json, Document(call[0]));
  for (const Value& step : Elements(call.TypeOf(1), call[1])) {
    if (!step || json == nullptr || json->IsScalar()) return Value();
    const auto index = ToNumber<int32_t>(*step);
    if (json->IsObject()) {
      json = json->Find(*step);
    } else if (index) {
      json = Item(*json, *index);
    } else {
      return LeftToPostgres(call);
    }
  }
  return Extracted(call, json);
}

// Of an array, it asks for a string among the elements.
StatusOr<Value> HasKey(const Call& call) {
  ASSIGN_OR_RETURN(const Json* json, Document(call[0]));
  const auto is_the_string = [&](const Json& item) {
    return item.IsString() && item.text == call[1];
  };
  bool has = is_the_string(*json);
  for (const Json& child : *json)
    has = has || (json->IsObject() ? child.key == call[1] : is_the_string(child));
  return Truth(has);
}

bool Contains(const Json& whole, const Json& part) {
  if (whole.shape != part.shape) return false;
  if (part.shape == Json::Shape::kNumber)
    return Decimal::Of(whole.text).Compare(Decimal::Of(part.text)) == 0;
  if (part.IsScalar()) return whole.text == part.text;
  for (const Json& wanted : part) {
    bool is_found = false;
    for (const Json& child : whole)
      is_found = is_found || (child.key == wanted.key && Contains(child, wanted));
    if (!is_found) return false;
  }
  return true;
}

template <size_t kWhole>
StatusOr<Value> Containment(const Call& call) {
  constexpr size_t kMostPairs = 100'000;
  thread_local JsonParser parser;
  const std::string& part_text = call[1 - kWhole];
  // At the top, an array also contains each of its scalars.
  const bool wraps = IsArray(call[kWhole]) && !IsArray(part_text) && !IsObject(part_text);
  ASSIGN_OR_RETURN(const Json* part, parser.Parse(wraps ? "[" + part_text + "]" : part_text));
  ASSIGN_OR_RETURN(const Json* whole, Document(call[kWhole]));
  if (size_t{whole->nodes} * part->nodes > kMostPairs) return LeftToPostgres(call);
  return Truth(Contains(*whole, *part));
}

StatusOr<Value> JsonArrayLength(const Call& call) {
  ASSIGN_OR_RETURN(const Json* json, Document(call[0]));
  return json->IsArray() ? StatusOr<Value>(std::to_string(json->children)) : LeftToPostgres(call);
}

// Unless both are objects, whatever is no array counts as an array of one.
StatusOr<Value> Merge(const Call& call) {
  const bool are_objects = IsObject(call[0]) && IsObject(call[1]);
  if (!are_objects && !IsArray(call[0]) && !IsArray(call[1])) return LeftToPostgres(call);
  JsonMembers all;
  for (const std::string& side : {call[0], call[1]}) {
    ASSIGN_OR_RETURN(JsonMembers children,
                     JsonbChildren(are_objects || IsArray(side) ? side : "[" + side + "]"));
    std::ranges::move(children, std::back_inserter(all));
  }
  return Rebuilt(are_objects ? "{" : "[", std::move(all));
}

StatusOr<Value> WithoutNames(const Call& call) {
  if (!IsObject(call[0]) && !IsArray(call[0])) return LeftToPostgres(call);
  ASSIGN_OR_RETURN(JsonMembers children, JsonbChildren(call[0]));
  TextSet unwanted;
  for (const Value& name :
       call.TypeOf(1).array ? Elements(call.TypeOf(1), call[1]) : Row{call[1]}) {
    if (name) unwanted.insert(IsObject(call[0]) ? *name : JsonString(*name));
  }
  std::erase_if(children, [&](const Member& child) {
    return unwanted.contains(IsObject(call[0]) ? child.first : child.second);
  });
  return Rebuilt(call[0], std::move(children));
}

StatusOr<std::string> WithoutNullMembers(const Json& json) {
  if (json.IsScalar()) return PrintJson(json, JsonStyle::kJsonb);
  JsonMembers children;
  for (const Json& child : json) {
    if (json.IsObject() && child.IsNull()) continue;
    ASSIGN_OR_RETURN(children.emplace_back(child.key, "").second, WithoutNullMembers(child));
  }
  return Rebuilt(json.IsObject() ? "{" : "[", std::move(children));
}

StatusOr<Value> StripNulls(const Call& call) {
  ASSIGN_OR_RETURN(const Json* json, Document(call[0]));
  return WithoutNullMembers(*json);
}

StatusOr<Value> WithoutIndex(const Call& call) {
  if (!IsArray(call[0])) return LeftToPostgres(call);
  ASSIGN_OR_RETURN(JsonMembers children, JsonbChildren(call[0]));
  if (const auto place = Place(call.Integer(1), children.size()))
    children.erase(children.begin() + static_cast<ptrdiff_t>(*place));
  return Rebuilt(call[0], std::move(children));
}

StatusOr<std::string> SetAt(const Call& call, const std::string& jsonb,
                            std::span<const Value> path) {
  if (path.empty()) return call[2];
  if (!IsObject(jsonb) && !IsArray(jsonb)) return jsonb;
  ASSIGN_OR_RETURN(JsonMembers children, JsonbChildren(jsonb));
  const std::string step = path[0].value_or("");
  auto child = std::ranges::find(children, step, &Member::first);
  if (IsArray(jsonb)) {
    const auto place = Place(ToNumber<int32_t>(step).value_or(INT32_MAX), children.size());
    if (!place) return LeftToPostgres(call);
    child = children.begin() + static_cast<ptrdiff_t>(*place);
  }
  if (child != children.end()) {
    ASSIGN_OR_RETURN(child->second, SetAt(call, child->second, path.subspan(1)));
  } else if (path.size() == 1 && (call.Size() < 4 || call[3] == "true")) {
    children.emplace_back(step, call[2]);
  }
  return Rebuilt(jsonb, std::move(children));
}

StatusOr<Value> Set(const Call& call) {
  constexpr size_t kLongestPath = 16;
  const std::vector<Value> path = Elements(call.TypeOf(1), call[1]);
  const bool is_plain =
      !path.empty() && path.size() <= kLongestPath && std::ranges::all_of(path, &Value::has_value);
  if (!is_plain || (!IsObject(call[0]) && !IsArray(call[0]))) return LeftToPostgres(call);
  return SetAt(call, call[0], path);
}

// A `json` keeps PostgreSQL's spelling, which for these types is not a jsonb's.
StatusOr<std::string> JsonAt(const Call& call, size_t i) {
  const Type& type = call.TypeOf(i);
  if (call.node.type.Is(kJson) && (type.array || type.IsFloat())) return LeftToPostgres(call);
  if (call.node.type.Is(kJson) && type.Is(kJson)) return call.arguments[i].value_or("null");
  return SessionJson(type, call.arguments[i], call.session);
}

StatusOr<Value> ToJsonb(const Call& call) { return JsonAt(call, 0); }

StatusOr<Value> BuildArray(const Call& call) {
  std::vector<std::string> items;
  for (size_t i = 0; i < call.Size(); ++i) {
    ASSIGN_OR_RETURN(items.emplace_back(), JsonAt(call, i));
  }
  return JsonbArray(items);
}

StatusOr<Value> BuildObject(const Call& call) {
  if (call.Size() % 2 != 0) return LeftToPostgres(call);
  JsonMembers members;
  for (size_t i = 0; i < call.Size(); i += 2) {
    if (!call.arguments[i] ||
        !(call.TypeOf(i).IsText() || call.TypeOf(i).IsInteger() || call.TypeOf(i).Is(kEnum)))
      return LeftToPostgres(call);
    ASSIGN_OR_RETURN(std::string value, JsonAt(call, i + 1));
    members.emplace_back(call[i], std::move(value));
  }
  if (call.node.type.Is(kJsonb)) return JsonbObject(std::move(members));
  std::vector<std::string> texts;
  for (const auto& [name, value] : members) texts.push_back(JsonString(name) + " : " + value);
  return fmt::format("{{{}}}", fmt::join(texts, ", "));
}

constexpr unsigned kBuilds = Function::kTakesNulls | unsigned{Function::kUsesZone};

constexpr auto kJsonFunctions = std::to_array<Function>({
    {"#>", 2, OnPath<kJsonb>, ByPath},
    {"#>>", 2, OnPath<kText>, ByPath},
    {"-", 2, OnJsonb<kJsonb, kText>, WithoutNames},
    {"-", 2, OnPath<kJsonb>, WithoutNames},
    {"-", 2, OnJsonb<kJsonb, kInteger>, WithoutIndex},
    {"->", 2, OnJsonb<kJsonb, kText>, ByName, Function::kIsSure},
    {"->", 2, OnJsonb<kJsonb, kInteger>, ByIndex},
    {"->>", 2, OnJsonb<kText, kText>, ByName, Function::kIsSure},
    {"->>", 2, OnJsonb<kText, kInteger>, ByIndex},
    {"<@", 2, OnTwoJsonbs<kBoolean>, Containment<1>},
    {"?", 2, OnJsonb<kBoolean, kText>, HasKey, Function::kIsSure},
    {"@>", 2, OnTwoJsonbs<kBoolean>, Containment<0>},
    {"||", 2, OnTwoJsonbs<kJsonb>, Merge},
    {"json_build_array", kAnyNumber, OnValues<kJson>, BuildArray, kBuilds},
    {"json_build_object", kAnyNumber, OnValues<kJson>, BuildObject, kBuilds},
    {"jsonb_array_length", 1, Typed<kInteger, kJsonb>, JsonArrayLength},
    {"jsonb_build_array", kAnyNumber, OnValues<kJsonb>, BuildArray, kBuilds},
    {"jsonb_build_object", kAnyNumber, OnValues<kJsonb>, BuildObject, kBuilds},
    {"jsonb_set", 3, OnPath<kJsonb>, Set},
    {"jsonb_set", 4, OnPath<kJsonb>, Set},
    {"jsonb_strip_nulls", 1, Typed<kJsonb, kJsonb>, StripNulls},
    {"jsonb_typeof", 1, OnJsonb<kText>, Typeof, Function::kIsSure},
    {"to_jsonb", 1, OnValues<kJsonb>, ToJsonb, Function::kUsesZone},
});

}  // namespace

std::span<const Function> FunctionsOfJson() { return kJsonFunctions; }

}  // namespace cellsync
