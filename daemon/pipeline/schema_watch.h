// Looks for changes in the catalog that the term's model does not allow for.
#pragma once

#include "core/routines/routine.h"
#include "daemon/stores/stores.h"

namespace cellsync {

class SchemaWatch : public Pinned {
 public:
  SchemaWatch(const Config& config, const Installation& installation)
      : config_(config),
        installation_(installation),
        catalog_stamp_(installation.catalog_stamp),
        functions_(installation.model.function_sources->SerializeAsString()) {}

  // Is given the functions when their bodies, or what those name, have changed.
  std::function<void(std::shared_ptr<const routine::Library>)> on_new_functions;

  // A surprise if there is one. The next term takes it up or stops with the difference, and
  // `migrate` flushes what this one leaves.
  Task<Status> Check(Database& database);

 private:
  Status Judge(const schema::Schema& current) const;

  const Config& config_;
  const Installation& installation_;
  std::string catalog_stamp_;
  std::string functions_;
};

}  // namespace cellsync
