// The configuration that `cellsync init` works out for an existing database.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/adopt/triggers.h"
#include "core/model/schema.pb.h"

namespace cellsync {

struct Proposal {
  struct Remarks {
    int64_t rows = 0;
    std::string layout{};  // Why it has its layout, owner or place.
    // What follows from each name in the two lists.
    std::map<std::string, std::string> exclude{};
    std::map<std::string, std::string> unenforced{};
    std::map<std::string, std::string> rewritten{};  // By column.
  };

  schema::Schema schema;  // Its tables are sorted by name.
  std::map<std::string, Remarks> remarks;
  std::map<std::string, std::string> left_out;  // With the reason.
};

// The framework that keeps its own records in a table of this name, if one does.
std::optional<std::string> FrameworkOf(const std::string& table);

// Lists what cellsync cannot evaluate. Returns false after leaving tables out: the others' foreign
// keys are then a different matter, so the caller describes them again, and repeats this.
bool SettleLimits(Proposal& proposal, const std::vector<TriggerSource>& triggers);

// Owners, layouts, places and indexes, for a proposal that is settled.
Status ChooseLayouts(Proposal& proposal);

// As TOML. `pipeline` names the topic and the group.
std::string ProposalText(const Proposal& proposal, const std::string& pipeline);

}  // namespace cellsync
