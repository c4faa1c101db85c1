// Looks for changes in the catalog that the term's model does not allow for.
#pragma once

#include "core/model/following.h"
#include "core/routines/routine.h"
#include "daemon/stores/installation.h"

namespace cellsync {

class SchemaWatch : public Pinned {
 public:
  SchemaWatch(const Config& config, const Installation& installation)
      : wanted_(WantedAsStored(installation.stored.schema, config.wanted)),
        installation_(installation),
        catalog_stamp_(installation.catalog_stamp),
        functions_(installation.model.function_sources->SerializeAsString()) {}

  // Is given the functions when their bodies, or what those name, have changed.
  std::function<void(std::shared_ptr<const routine::Library>)> on_new_functions;

  // A surprise if there is one. The next term follows it.
  Task<Status> Check(Database& database);
  // That surprise in place of an error which such a change may have caused.
  Task<Status> Explain(Database& database, Status error);

 private:
  Status Judge(const schema::Schema& current) const;

  const schema::Schema wanted_;
  const Installation& installation_;
  std::string catalog_stamp_;
  std::string functions_;
};

}  // namespace cellsync
