#include "core/values/array.h"

#include <re2/re2.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/values/json.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

std::string WithoutBackslashes(std::string_view escaped) {
  std::string text;
  for (size_t i = 0; i < escaped.size(); ++i) text += escaped[escaped[i] == '\\' ? ++i : i];
  return text;
}

}  // namespace

std::vector<Value> Elements(const Type& type, std::string_view array) {
  thread_local JsonParser parser;
  std::vector<Value> elements;
  const auto json = parser.Parse(array);
  if (!json.ok()) return elements;
  const Type element_type = type.Element();
  for (const Json& element : **json) elements.push_back(FromStoredJson(element_type, element));
  return elements;
}

std::string ArrayOf(const Type& type, const std::vector<Value>& elements) {
  const Type element_type = type.Element();
  std::string array = "[";
  for (const Value& element : elements) {
    if (array.size() > 1) array += ", ";
    AppendStoredJson(array, element_type, element);
  }
  return array + "]";
}

StatusOr<std::string> ParseArrayLiteral(const Type& type, std::string_view literal) {
  static const RE2 kElement(
      R"re((?s)\s*(?:"((?:[^"\\]|\\.)*)"|((?:[^\s"\\{},]|\\.)(?:\s*(?:[^\s"\\{},]|\\.))*))\s*([,}]))re");
  const auto refuse = [&] { return Invalid("{} is not a one-dimensional array", Quoted(literal)); };
  const std::string_view trimmed = Trim(literal);
  if (!trimmed.starts_with('{')) return refuse();
  if (Trim(trimmed.substr(1)) == "}") return "[]";

  std::vector<Value> elements;
  size_t bytes = 0;
  re2::StringPiece rest(trimmed.data() + 1, trimmed.size() - 1);
  for (std::string quoted, bare, end; end != "}";) {
    if (!RE2::Consume(&rest, kElement, &quoted, &bare, &end)) return refuse();
    Value& element = elements.emplace_back();
    if (AsciiLower(bare) == "null") continue;
    ASSIGN_OR_RETURN(element, ParseText(type.Element(), WithoutBackslashes(quoted + bare)));
    bytes += element->size();
    RETURN_IF_ERROR(CheckValueSize(bytes));
  }
  if (!rest.empty()) return refuse();
  return ArrayOf(type, elements);
}

std::string ArrayLiteral(const std::vector<Value>& elements) {
  ArrayLiteralBuilder builder;
  for (const Value& element : elements) builder.AddNullable(element);
  return std::move(builder).Finish();
}

void ArrayLiteralBuilder::Add(std::string_view element) {
  text_ += text_.empty() ? '{' : ',';
  text_ += '"';
  for (;;) {
    const auto* special =
        std::ranges::find_if(element, [](char byte) { return byte == '"' || byte == '\\'; });
    text_.append(element.begin(), special - element.begin());
    if (special == element.end()) break;
    text_ += {'\\', *special};
    element = {special + 1, element.end()};
  }
  text_ += '"';
}

void ArrayLiteralBuilder::AddNullable(ValueView element) {
  if (element) {
    Add(*element);
  } else {
    text_ += text_.empty() ? "{NULL" : ",NULL";
  }
}

std::string ArrayLiteralBuilder::Finish() && {
  return text_.empty() ? "{}" : std::move(text_) + "}";
}

}  // namespace cellsync
