#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "connectors/postgres/database.h"
#include "core/flush/schedule.h"
#include "tests/fakes/world.h"

namespace cellsync {

using Tables = std::vector<std::map<std::string, Row>>;

// Runs a flush's statements under unique constraints and foreign keys. A refusal fails the run.
class FakePostgres {
 public:
  struct Data {
    Stored stored;
    Tables tables;
    std::vector<int64_t> sequences;
    std::vector<Remembered> outcomes;
    std::map<uint64_t, Remembered> repeats;
    size_t rejected = 0;
  };

  FakePostgres(World& world, const Model& model) : world_(world), model_(model) {}

  std::unique_ptr<Database> Connect(Process& process, Scope& scope);

  std::shared_ptr<const Data> data;
  WantedMoves wanted_moves;
  bool up = true;
  std::function<void()> on_commit;

 private:
  class Client;
  class FakeSnapshot;

  Status Store(const Flush& flush);
  bool Write(const Statement& statement, const RowWrite& write, Tables& tables) const;
  bool SettleReferences(bool deleted, Tables& tables) const;

  World& world_;
  const Model& model_;
};

}  // namespace cellsync
