// Values in Redis that differ from a PostgreSQL snapshot. Redis has usually moved on since, so each
// is judged against the snapshot's value with the journal applied up to where its server was read.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "core/resp/effects.h"
#include "daemon/stores/installation.h"

namespace cellsync {

struct Difference {
  size_t server = 0;
  Atom atom;
  Value expected{};
  Value found{};
  Position::Reach read_at{};
  // Sequences are read outside the snapshot, so a later entry's word on them is final.
  bool from_sequence = false;
};

class Suspects {
 public:
  using Report = std::function<void(const Difference&)>;

  Suspects(Stores& stores, const Model& model, const Stored& snapshot, Report report)
      : stores_(stores),
        model_(model),
        snapshot_(snapshot),
        report_(std::move(report)),
        by_server_(stores.followers.size()) {}

  void Add(Difference suspect);
  // From now on, that key may hold anything.
  void Excuse(std::string key) { excused_.insert(std::move(key)); }
  bool Many() const;
  // Reports those that the journal does not explain, and forgets them all.
  Task<Status> Judge();

 private:
  PackedRow ExpectedRow(const Placement& placement, const Change& change) const;
  void Apply(size_t server, const Effect& effect, Position::Reach reach);
  void ApplyStep(const Step& step, const Placement& placement);

  Stores& stores_;
  const Model& model_;
  const Stored& snapshot_;
  const Report report_;
  std::vector<std::map<Atom, Difference>> by_server_;
  TextSet excused_;
  size_t bytes_ = 0;
};

}  // namespace cellsync
