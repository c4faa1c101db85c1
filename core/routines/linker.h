// Says what a name in a function's body stands for in the database.
#pragma once

#include <map>

#include "core/model/schema.pb.h"
#include "core/routines/routine.h"

namespace cellsync::routine {

using Name = std::vector<std::string>;  // Its dotted parts.

// A function inherits these from its caller, unless it has its own.
struct Session {
  std::string role;
  std::vector<std::string> search_path;
  auto operator<=>(const Session&) const = default;
};

class Linker {
 public:
  // A routine whose body has yet to be compiled.
  struct Pending {
    Routine* routine;
    const schema::Function* source;
    Session session;
  };

  Linker(const Model& tables, const schema::Functions& catalog, Library& compiled)
      : model(tables), sources(catalog), library(compiled) {}

  Session OfEvents() const;
  const Routine& RoutineFor(const schema::Function& source, const Session& caller);
  std::optional<Pending> TakePending();

  // Null if there is none.
  const schema::Functions::Named* FindRelation(const Name& name, const Session& session) const;
  // Fails unless it is cached, and the role may use all of it.
  StatusOr<const Table*> FindTable(const Name& name, const Session& session) const;
  const Table* CachedTable(uint32_t oid) const;
  // The columns that PostgreSQL's table has besides the cached ones.
  std::vector<std::string> UncachedColumns(const Table& table) const;
  // Users' own. None: the name is a built-in function's, or nobody's.
  StatusOr<std::vector<const schema::Function*>> FindFunctions(const Name& name,
                                                               const Session& session) const;
  std::map<std::string, Type> OwnTypes(const Session& session) const;

  const Model& model;
  const schema::Functions& sources;
  Library& library;

 private:
  const schema::Functions::Role& RoleOf(const Session& session) const;
  std::vector<std::string> SchemasOf(const Name& name, const Session& session) const;

  std::map<std::pair<uint32_t, Session>, const Routine*> known_;
  std::vector<Pending> pending_;
};

}  // namespace cellsync::routine
