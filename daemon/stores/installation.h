// What PostgreSQL has stored of a pipeline, beside its tables as they are now.
#pragma once

#include <string>
#include <vector>

#include "daemon/stores/stores.h"

namespace cellsync {

struct Installation {
  Stored stored;
  Model model;
  std::string catalog_stamp{};  // From before the tables were described.
  schema::Schema described{};
  // Then the model is the stored one, aimed at the tables as they are now.
  bool is_altered = false;
};

// A file can differ from the stored settings in all but where the keys are.
Status CheckUsable(const Stored& stored, const Config& config);
std::string OlderFileText(const Config& config);

// The stored settings' tables as they are now. Those that cannot be cached so are held up.
Task<StatusOr<schema::Schema>> DescribeAsStored(Database& database, const schema::Schema& stored,
                                                const schema::Schema& wanted);
// What Redis would have to follow, in sentences.
std::vector<std::string> Alterations(const schema::Schema& stored, const schema::Schema& current);
// `current` as it is used while it has no alterations.
schema::Schema InUse(const schema::Schema& stored, schema::Schema current);

// With the stored settings, whatever the file has.
Task<StatusOr<Installation>> FindInstallation(Stores& stores);
// The same, but Unsafe if the tables have been altered. Those that are held up stay so: only a term
// can tell that they need not.
Task<StatusOr<Installation>> ReadInstallation(Stores& stores);

}  // namespace cellsync
