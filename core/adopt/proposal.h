// The configuration that `cellsync init` works out for an existing database.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/errors.h"
#include "core/model/schema.pb.h"

namespace cellsync {

struct Proposal {
  struct Remarks {
    int64_t rows = 0;
    std::string layout{};  // Why it has its layout, owner or place.
  };

  schema::Schema schema;  // Its tables are sorted by name.
  std::map<std::string, Remarks> remarks;
  std::map<std::string, std::string> left_out;  // With the reason.
};

// The framework that keeps its own records in a table of this name, if one does.
std::optional<std::string> FrameworkOf(const std::string& table);

// Leaves out the tables that cannot be cached, and returns false if there were any. The others'
// foreign keys are then a different matter, so the caller describes them again, and repeats this.
bool SettleTables(Proposal& proposal);

// Keys, owners, layouts, places and indexes, for a proposal that is settled.
Status ChooseLayouts(Proposal& proposal);

// As TOML. `pipeline` names the topic and the group.
std::string ProposalText(const Proposal& proposal, const std::string& pipeline);

}  // namespace cellsync
