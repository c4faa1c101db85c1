#include "core/routines/linker.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/model/draft.h"

namespace cellsync::routine {
namespace {

using Named = schema::Functions::Named;

Routine Declared(const schema::Function& source) {
  Routine routine{.name = source.name(),
                  .is_volatile = source.is_volatile(),
                  .is_strict = source.is_strict(),
                  .is_sql = source.language() == "sql",
                  .returns_row = source.returns_row(),
                  .returns_set = source.returns_set()};
  for (const schema::Column& input : source.inputs()) routine.parameters.push_back(TypeOf(input));
  for (const schema::Column& output : source.outputs()) {
    const std::string name = output.name().empty() && source.returns_row()
                                 ? fmt::format("column{}", routine.results.size() + 1)
                                 : output.name();
    routine.results.push_back({.name = name, .type = TypeOf(output)});
  }
  return routine;
}

}  // namespace

Session Linker::OfEvents() const {
  return {.role = sources.session_role(),
          .search_path = {sources.search_path().begin(), sources.search_path().end()}};
}

const Routine& Linker::RoutineFor(const schema::Function& source, const Session& caller) {
  Session session = caller;
  if (!source.definer().empty()) session.role = source.definer();
  if (source.has_search_path())
    session.search_path.assign(source.search_path().begin(), source.search_path().end());
  const auto [known, is_new] = known_.try_emplace({source.oid(), session});
  if (is_new) {
    Routine& routine = library.routines.emplace_back(Declared(source));
    known->second = &routine;
    pending_.push_back({.routine = &routine, .source = &source, .session = std::move(session)});
  }
  return *known->second;
}

std::optional<Linker::Pending> Linker::TakePending() {
  if (pending_.empty()) return std::nullopt;
  Pending next = std::move(pending_.back());
  pending_.pop_back();
  return next;
}

const schema::Functions::Role& Linker::RoleOf(const Session& session) const {
  const auto role =
      std::ranges::find(sources.roles(), session.role, &schema::Functions::Role::name);
  return role != sources.roles().end() ? *role : schema::Functions::Role::default_instance();
}

std::vector<std::string> Linker::SchemasOf(const Name& name, const Session& session) const {
  if (name.size() > 2) return {};
  std::vector<std::string> schemas = name.size() == 2 ? Name{name[0]} : session.search_path;
  if (name.size() == 1) {
    std::ranges::replace(schemas, std::string("$user"), session.role);
    if (std::ranges::count(schemas, "pg_catalog") == 0)
      schemas.insert(schemas.begin(), "pg_catalog");
  }
  std::erase_if(schemas, [&](const std::string& one) {
    return std::ranges::count(RoleOf(session).schemas(), one) == 0;
  });
  return schemas;
}

const Named* Linker::FindRelation(const Name& name, const Session& session) const {
  for (const std::string& schema : SchemasOf(name, session)) {
    for (const Named& named : sources.names()) {
      if (named.is_relation() && named.schema() == schema && named.name() == name.back())
        return &named;
    }
  }
  return nullptr;
}

const Table* Linker::CachedTable(uint32_t oid) const {
  const auto table = std::ranges::find(model.tables, oid, &Table::oid);
  return table != model.tables.end() ? &*table : nullptr;
}

StatusOr<const Table*> Linker::FindTable(const Name& name, const Session& session) const {
  const Named* relation = FindRelation(name, session);
  const Table* table = relation != nullptr ? CachedTable(relation->oid()) : nullptr;
  if (table == nullptr) return Invalid("{} is not a cached table", fmt::join(name, "."));
  if (std::ranges::count(RoleOf(session).limited_tables(), table->oid) > 0)
    return Invalid("role {} lacks a privilege on {}, or is under its row security", session.role,
                   table->name);
  for (const size_t column : table->key) {
    if (table->columns[column].type.IsOpaque())
      return Invalid("only PostgreSQL can read the key of {}", table->name);
  }
  return table;
}

std::vector<std::string> Linker::UncachedColumns(const Table& table) const {
  std::vector<std::string> names;
  for (const Named& named : sources.names()) {
    if (named.oid() != table.oid) continue;
    for (const schema::Column& field : named.fields()) {
      if (!table.FindColumn(field.name())) names.push_back(field.name());
    }
  }
  return names;
}

StatusOr<std::vector<const schema::Function*>> Linker::FindFunctions(const Name& name,
                                                                     const Session& session) const {
  std::vector<const schema::Function*> found;
  const std::vector<std::string> schemas = SchemasOf(name, session);
  for (const schema::Function& source : sources.definitions()) {
    const bool is_extensions_uuid =
        source.language() == "c" && source.name().find("uuid") != std::string::npos;
    if (source.name() == name.back() && std::ranges::count(schemas, source.schema()) > 0 &&
        !is_extensions_uuid && source.schema() != "pg_catalog")
      found.push_back(&source);
  }
  if (!found.empty() && name.size() == 1 &&
      std::ranges::count(sources.builtin_names(), name[0]) > 0)
    return Invalid("{}() could be a built-in function too; name it with its schema", name[0]);
  return found;
}

// A type that is no enum is there too, so that it hides any other of its name.
std::map<std::string, Type> Linker::OwnTypes(const Session& session) const {
  std::map<std::string, Type> types;
  const auto type_of = [](const Named& named) {
    return named.is_relation() ? Type{.kind = Kind::kOpaque} : TypeOf(named.type());
  };
  for (const Named& named : sources.names())
    types.emplace(named.schema() + "." + named.name(), type_of(named));
  for (const std::string& schema : SchemasOf({""}, session)) {
    for (const Named& named : sources.names()) {
      if (named.schema() == schema) types.emplace(named.name(), type_of(named));
    }
  }
  return types;
}

}  // namespace cellsync::routine
