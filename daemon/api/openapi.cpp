#include "daemon/api/openapi.h"

#include <nlohmann/json.hpp>
#include <set>

#include "core/events/event.h"
#include "daemon/version.h"

namespace cellsync {
namespace {

using Doc = nlohmann::ordered_json;

// All that is the same in every deployment.
constexpr std::string_view kFrame = R"json({
  "openapi": "3.1.0",
  "info": {"title": "cellsync"},
  "security": [{"token": []}],
  "paths": {},
  "components": {
    "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    "parameters": {
      "id": {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string", "minLength": 1, "maxLength": 1024},
             "description": "The event's id. A request that is sent again with it is applied once"},
      "prefer": {"name": "Prefer", "in": "header", "schema": {"type": "string", "enum": ["respond-async"]},
                 "description": "Answer 202 as soon as Kafka has the event"},
      "key": {"name": "key", "in": "query", "schema": {"type": "string"},
              "description": "The Kafka key. Events with the same one are decided in their order"}
    },
    "schemas": {
      "Problem": {"type": "object", "required": ["title", "status", "detail"], "properties": {
        "title": {"type": "string"}, "status": {"type": "integer"}, "detail": {"type": "string"}, "id": {"type": "string"}}},
      "Accepted": {"type": "object", "required": ["id"], "properties": {"id": {"type": "string"}}},
      "Applied": {"type": "object", "required": ["status", "seq", "keys"], "properties": {
        "status": {"const": "applied"}, "seq": {"type": "integer"}, "keys": {"type": "array", "items": {}},
        "results": {"type": "array", "items": {}}, "decided_by": {"const": "postgres"}}},
      "Rejected": {"type": "object", "required": ["status", "seq", "code", "message"], "properties": {
        "status": {"const": "rejected"}, "seq": {"type": "integer"}, "op": {"type": "integer"}, "code": {"type": "string"},
        "sqlstate": {"type": "string"}, "constraint": {"type": "string"}, "message": {"type": "string"},
        "decided_by": {"const": "postgres"}}},
      "Query": {"type": "object", "required": ["sql"], "additionalProperties": false, "properties": {
        "sql": {"type": "string"}, "args": {"type": "array", "items": {}}}},
      "Rows": {"type": "object", "required": ["rows"], "properties": {"rows": {"type": "array", "items": {"type": "object"}}}}
    }
  }
})json";

Doc Ref(std::string_view section, std::string_view name) {
  return {{"$ref", fmt::format("#/components/{}/{}", section, name)}};
}

Doc OfType(const char* type) { return {{"type", type}}; }

Doc Content(const char* type, Doc schema) { return {{type, {{"schema", std::move(schema)}}}}; }

Doc Response(const char* description, Doc schema, const char* type = "application/json") {
  return {{"description", description}, {"content", Content(type, std::move(schema))}};
}

Doc Object(Doc properties, const std::vector<std::string>& required = {}) {
  Doc object = {
      {"type", "object"}, {"properties", std::move(properties)}, {"additionalProperties", false}};
  if (!required.empty()) object["required"] = required;
  return object;
}

// A name in a path, or that of a component, can hold only some characters.
std::string Encoded(std::string_view name, char mark) {
  std::string text;
  for (const char letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool is_plain = byte < 0x80 && (std::isalnum(byte) != 0 || letter == '_');
    text += is_plain ? std::string(1, letter) : fmt::format("{}{:02X}", mark, byte);
  }
  return text;
}

Doc SchemaOf(const Type& type, bool can_be_null) {
  if (type.IsJson() || type.Is(Kind::kStructured)) return Doc::object();
  Doc schema;
  if (type.array) {
    schema = {{"type", {"array"}}, {"items", SchemaOf(type.Element(), true)}};
  } else if (type.IsInteger()) {
    schema = {{"type", {"integer"}}, {"format", type.Is(Kind::kBigint) ? "int64" : "int32"}};
  } else if (type.IsNumber()) {
    // NaN and the infinities are strings.
    schema = {{"type", Doc::array({"number", "string"})}};
  } else {
    schema = {{"type", {type.Is(Kind::kBoolean) ? "boolean" : "string"}}};
    if (type.labels) schema["enum"] = *type.labels;
  }
  if (can_be_null) schema["type"].push_back("null");
  if (can_be_null && schema.contains("enum")) schema["enum"].push_back(nullptr);
  if (schema["type"].size() == 1) schema["type"] = Doc(schema["type"][0]);
  return schema;
}

class Describer {
 public:
  Describer(const Model& model, const Token& token) : model_(model), token_(token) {}

  std::string Run() {
    doc_["info"]["version"] = kVersion;
    for (const Callable& function : model_.functions) {
      if (token_.MayCall(function.name).ok()) AddFunction(function);
    }
    for (const Table& table : model_.tables) {
      if (token_.MayWrite(table.name).ok()) AddOps(table);
      if (token_.MayRead(table.name).ok() && !table.is_only_in_postgres) AddReads(table);
    }
    if (!ops_.empty()) AddEvents();
    Doc& query = Operation("/v1/query", "post", "query", "Answer a SELECT");
    query["requestBody"] = Body(Ref("schemas", "Query"));
    query["responses"]["200"] = Response("Its rows", Ref("schemas", "Rows"));
    Operation("/v1/openapi.json", "get", "describe", "This description")["responses"]["200"] =
        Response("It", OfType("object"));
    return doc_.dump(1);
  }

 private:
  static Doc Body(Doc schema) {
    return {{"required", true}, {"content", Content("application/json", std::move(schema))}};
  }

  static void AddProblem(Doc& operation, const char* status, const char* description) {
    operation["responses"][status] =
        Response(description, Ref("schemas", "Problem"), "application/problem+json");
  }

  Doc Component(const std::string& name, Doc schema) {
    doc_["components"]["schemas"][name] = std::move(schema);
    return Ref("schemas", name);
  }

  // The result lasts until the next call.
  Doc& Operation(const std::string& path, const char* method, const std::string& id,
                 const std::string& summary) {
    Doc& operation = doc_["paths"][path][method] = {{"operationId", id}, {"summary", summary}};
    AddProblem(operation, "400", "The request cannot be read, or is past a limit");
    AddProblem(operation, "401", "The token is missing or wrong");
    AddProblem(operation, "403", "The token may not do this");
    AddProblem(operation, "404", "There is no such row");
    AddProblem(operation, "413", "The body is too large");
    AddProblem(operation, "503", "The server is not ready, or is overloaded");
    return operation;
  }

  void AddSending(const std::string& path, const std::string& id, const std::string& summary,
                  Doc body) {
    Doc& operation = Operation(path, "post", id, summary);
    operation["parameters"] = Doc::array(
        {Ref("parameters", "id"), Ref("parameters", "prefer"), Ref("parameters", "key")});
    operation["requestBody"] = Body(std::move(body));
    operation["responses"]["200"] = Response("It was applied", Ref("schemas", "Applied"));
    operation["responses"]["202"] = Response("Kafka has it", Ref("schemas", "Accepted"));
    operation["responses"]["409"] = Response("It was rejected", Ref("schemas", "Rejected"));
    AddProblem(operation, "422", "Another event has had this id");
    AddProblem(operation, "504", "The outcome is not known yet; send it again with the same id");
  }

  void AddFunction(const Callable& function) {
    Doc by_name = Doc::object();
    Doc by_position = Doc::array();
    std::vector<std::string> required;
    for (const Column& parameter : function.parameters) {
      by_position.push_back(by_name[parameter.name] = SchemaOf(parameter.type, true));
      if (parameter.default_sql.empty()) required.push_back(parameter.name);
    }
    Doc positional = {{"type", "array"},

                      {"minItems", required.size()},
                      {"maxItems", by_position.size()}};
    if (!by_position.empty()) positional["prefixItems"] = by_position;
    const std::string name = Encoded(function.name, '-');
    Doc arguments = positional;
    if (!by_name.contains(""))
      arguments = {{"anyOf", Doc::array({Component("args." + name, Object(by_name, required)),
                                         positional})}};
    AddSending("/v1/call/" + Encoded(function.name, '%'), "call." + name, "Call " + function.name,
               arguments);
    ops_.push_back(Object({{"op", {{"const", "call"}}},
                           {"function", {{"const", function.name}}},
                           {"args", arguments}},
                          {"op", "function"}));
  }

  static Doc Values(const Table& table, const Columns& columns, bool are_required) {
    Doc properties = Doc::object();
    std::vector<std::string> required;
    for (const size_t index : columns) {
      const Column& column = table.columns[index];
      properties[column.name] = SchemaOf(column.type, !column.not_null);
      if (are_required) required.push_back(column.name);
    }
    return Object(properties, required);
  }

  static Columns AllColumns(const Table& table) {
    Columns all = table.key;
    all.insert(all.end(), table.others.begin(), table.others.end());
    return all;
  }

  void AddOps(const Table& table) {
    const Doc values =
        Component("values." + Encoded(table.name, '-'), Values(table, AllColumns(table), false));
    Doc keys = Doc::array({values});
    if (table.key.size() == 1) keys.push_back(SchemaOf(table.columns[table.key[0]].type, false));
    Doc fields = {{"op", {{"enum", {"insert", "update", "upsert", "delete"}}}},
                  {"table", {{"const", table.name}}},
                  {"key", {{"anyOf", keys}}},
                  {"set", values},
                  {"incr", values},
                  {"optional", OfType("boolean")},
                  {"returning", {{"type", "array"}, {"items", OfType("string")}}}};
    for (const char* field : {"add", "remove", "ref", "literal", "if"})
      fields[field] = OfType("object");
    ops_.push_back(Object(fields, {"op", "table"}));
  }

  void AddEvents() {
    // For an event that is one op.
    for (Doc& one : ops_)
      one["properties"].update({{"id", OfType("string")}, {"within", OfType("string")}});
    const Doc op = Component("Op", {{"anyOf", ops_}});
    const Doc event = Object(
        {{"id", OfType("string")},
         {"within", OfType("string")},
         {"ops", {{"type", "array"}, {"items", op}, {"minItems", 1}, {"maxItems", kMaxOps}}}},
        {"ops"});
    AddSending("/v1/events", "send", "Send an event", {{"anyOf", Doc::array({event, op})}});
  }

  static Doc Parameter(const std::string& name, const char* place, const Column& column) {
    const bool is_in_path = std::string_view(place) == "path";
    const Doc schema = column.type.IsInteger() ? SchemaOf(column.type, false) : OfType("string");
    return {{"name", name}, {"in", place}, {"required", is_in_path}, {"schema", schema}};
  }

  void AddReads(const Table& table) {
    const std::string name = Encoded(table.name, '-');
    const std::string segment = Encoded(table.name, '%');
    const Doc row =
        Response("The row", Component("row." + name, Values(table, AllColumns(table), true)));
    std::string key_path;
    Doc key = Doc::array();
    for (const size_t index : table.key) {
      const std::string parameter = Encoded(table.columns[index].name, '-');
      key_path += fmt::format("/{{{}}}", parameter);
      key.push_back(Parameter(parameter, "path", table.columns[index]));
    }
    Doc& get = Operation("/v1/rows/" + segment + key_path, "get", "get." + name,
                         "Read a row of " + table.name);
    get["parameters"] = key;
    get["responses"]["200"] = row;

    std::set<size_t> unique_columns;
    for (const Unique& unique : table.uniques) {
      for (const Unique::Part& part : unique.parts) unique_columns.insert(part.column);
    }
    if (!unique_columns.empty()) {
      Doc& find = Operation("/v1/rows/" + segment, "get", "find." + name,
                            "Read a row by the columns of one unique constraint");
      for (const size_t index : unique_columns)
        find["parameters"].push_back(
            Parameter(table.columns[index].name, "query", table.columns[index]));
      find["responses"]["200"] = row;
    }
    if (!model_.HasChannels(table)) return;
    Doc& watch = Operation("/v1/changes/" + segment + key_path, "get", "watch." + name,
                           "Follow a row of " + table.name);
    watch["parameters"] = key;
    watch["responses"]["200"] =
        Response("The row as it is, and then each change", OfType("string"), "text/event-stream");
  }

  const Model& model_;
  const Token& token_;
  Doc doc_ = Doc::parse(kFrame);
  Doc ops_ = Doc::array();
};

}  // namespace

std::string DescribeApi(const Model& model, const Token& token) {
  return Describer(model, token).Run();
}

}  // namespace cellsync
