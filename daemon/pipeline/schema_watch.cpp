#include "daemon/pipeline/schema_watch.h"

#include "core/model/build.h"
#include "core/model/fingerprint.h"
#include "core/model/meaning.h"
#include "core/routines/library.h"

namespace cellsync {

Task<Status> SchemaWatch::Check(Database& database) {
  const auto stamp = co_await database.ReadCatalogStamp(wanted_);
  if (stamp.ok() && *stamp == catalog_stamp_) co_return OkStatus();
  const auto current = co_await DescribeAsStored(database, installation_.stored.schema, wanted_);
  if (absl::IsUnavailable(current.status()) || absl::IsCancelled(current.status()))
    co_return current.status();
  const Status status = current.ok() ? Judge(*current) : current.status();
  if (!status.ok()) co_return Surprise("{}", Message(status));
  catalog_stamp_ = stamp.value_or("");
  std::string functions = current->functions().SerializeAsString();
  if (functions != functions_)
    on_new_functions(routine::CompileLibrary(installation_.model, current->functions()));
  functions_ = std::move(functions);
  co_return OkStatus();
}

Task<Status> SchemaWatch::Explain(Database& database, Status error) {
  if (!IsUnsafe(error) && !IsRefusal(error)) co_return error;
  const Status change = co_await Check(database);
  co_return change.ok() ? error : change;
}

Status SchemaWatch::Judge(const schema::Schema& current) const {
  const Model& model = installation_.model;
  const schema::Schema& stored = installation_.stored.schema;
  if (const auto alterations = Alterations(stored, current); !alterations.empty())
    return Surprise("{}", alterations[0]);
  if (current.time_zone() != model.time_zone)
    return Surprise("PostgreSQL's time zone is now {}", current.time_zone());
  if (current.postgres_version() != model.postgres_version)
    return Surprise("PostgreSQL has another version");
  ASSIGN_OR_RETURN(const Model now, BuildModel(InUse(stored, current)));
  for (const Table& table : model.tables) {
    if (HandOverRules(table) != HandOverRules(now.tables[table.id]))
      return Surprise("other events of table {} have to be handed over now", table.name);
  }
  if (Signatures(model) != Signatures(now))
    return Surprise("a function's parameters have changed, or it has come or gone");
  if (!std::ranges::equal(model.function_sources->search_path(), current.functions().search_path()))
    return Surprise("PostgreSQL's search path has changed");

  return OkStatus();
}

}  // namespace cellsync
