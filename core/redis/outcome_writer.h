// The commands that show outcomes on common. An outcome means that its rows can be read, so one
// whose cells lack its entry is withheld.
#pragma once

#include <absl/time/time.h>

#include <span>

#include "core/journal/parts.h"
#include "core/keyspace/keys.h"
#include "core/resp/commands.h"

namespace cellsync {

// The outcomes from `first_seq` on that concern one of `cells` may never have been shown. Common
// keeps this beside its position, and PostgreSQL has the outcomes themselves.
struct Withheld {
  uint64_t first_seq = UINT64_MAX;
  CellSet cells = 0;

  static Withheld Parse(std::string_view text);
  bool operator==(const Withheld&) const = default;
};

class OutcomeWriter {
 public:
  OutcomeWriter(const Model& model, absl::Duration keep, Withheld withheld = {})
      : keys_(model.prefix), keep_(keep), withheld_(withheld) {}

  // After the part's other commands.
  void WritePart(const Part& part, CellSet lacking, Commands& commands);
  // For a rebuild. An outcome gets its key for what is left of its time at `now`; without that, for
  // all of it.
  void Load(std::span<const Remembered> outcomes, std::optional<absl::Time> now, CellSet lacking,
            Commands& commands);

  const Withheld& Owed() const { return withheld_; }
  // Once all of those have been shown.
  void Settle(Commands& commands);

 private:
  void Withhold(const Remembered& outcome, CellSet lacking);
  void WriteWithheld(Commands& commands);

  const OwnKeys keys_;
  const absl::Duration keep_;
  Withheld withheld_;
  bool has_withheld_more_ = false;
};

}  // namespace cellsync
