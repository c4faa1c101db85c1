// The fake PostgreSQL's side of turns. Each method changes `data`, which the caller then commits.
#pragma once

#include "core/plan/fact_id.h"
#include "core/routines/library.h"
#include "tests/fakes/fake_data.h"
#include "tests/fakes/world.h"

namespace cellsync {

class FakeTurns {
 public:
  // `model` has no triggers: it stands for PostgreSQL, which can decide everything.
  FakeTurns(World& world, const Model& model)
      : world_(world), model_(model), library_(routine::CompileLibrary(model)) {}

  StatusOr<HandedOver> HandOver(FakeData& data, HandOverRequest request);
  Status Open(FakeData& data, const TurnStart& start) const;
  Status StopAdmitting(FakeData& data, uint64_t turn) const;
  StatusOr<Turn> Close(FakeData& data, uint64_t turn) const;
  StatusOr<InboxPage> ReadInbox(const FakeData& data, const Turn& turn);
  void Settle(FakeData& data, const Flush& flush);

  // The turn that a session could enter now, or 0.
  uint64_t Admitting(const FakeData& data) const;
  // False if the turn is over.
  bool CommitVisit(FakeData& data, uint64_t turn, const std::string& event);

  int server = 1;  // Another after each failover or restore.
  int written_again = 0;

 private:
  Answer Run(FakeData& data, const std::string& payload) const;
  PackedRow Look(const Tables& tables, const FactId& id) const;
  bool IsHere(const FakeData& data, uint64_t turn) const;
  void Begin(FakeData& data, const TurnStart& start, Turn::Phase phase) const;
  void Undo(FakeData& data) const;
  void WriteAgain(FakeData& data, const Entry& entry);

  World& world_;
  const Model& model_;
  const std::shared_ptr<const routine::Library> library_;
  std::map<int64_t, std::vector<Visit>> visits_by_digest_;
};

}  // namespace cellsync
