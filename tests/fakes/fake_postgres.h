#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "connectors/postgres/database.h"
#include "core/flush/schedule.h"
#include "tests/fakes/fake_turns.h"
#include "tests/fakes/world.h"

namespace cellsync {

// Runs a flush's statements under unique constraints and foreign keys. A refusal fails the run.
class FakePostgres {
 public:
  using Data = FakeData;

  FakePostgres(World& world, const Model& model)
      : turns(world, model), world_(world), model_(model) {}

  std::unique_ptr<Database> Connect(Process& process, Scope& scope);

  // Runs `change` on a copy of the data, and commits that unless it gives an error.
  template <typename Change>
  auto Transact(Change change) {
    auto next = std::make_shared<Data>(*data);
    auto result = change(*next);
    if (!result.ok()) return result;
    data = next;
    if (on_commit) on_commit();
    return result;
  }

  schema::Schema Describe(const schema::Schema& wanted) const;

  std::shared_ptr<const Data> data;
  FakeTurns turns;
  std::function<std::vector<Visitor>()> visitors = [] { return std::vector<Visitor>(); };
  WantedMoves wanted_moves;
  Lease lease;
  // It differs from the stored schema once a table has been altered.
  std::optional<schema::Schema> catalog;
  int alterations = 0;
  uint64_t reads_of_facts = 0;
  bool up = true;
  std::function<void()> on_commit;

 private:
  class Client;
  class FakeSnapshot;

  Status Store(const Flush& flush);
  Status ChangeModel(const ModelChange& change);
  bool Write(const Statement& statement, const RowWrite& write, Tables& tables) const;
  bool SettleReferences(bool deleted, Tables& tables) const;

  World& world_;
  const Model& model_;
};

}  // namespace cellsync
