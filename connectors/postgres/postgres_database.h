#pragma once

#include <functional>

#include "connectors/postgres/database.h"
#include "connectors/postgres/sql.h"

namespace cellsync {

class PostgresDatabase final : public Database {
 public:
  PostgresDatabase(Loop& loop, Scope& scope, const PostgresSettings& settings)
      : loop_(loop), scope_(scope), settings_(settings), connection_(loop, scope, settings) {}

  Task<StatusOr<Stored>> ReadStored() override;
  Task<StatusOr<Position>> ReadPosition() override;
  Task<StatusOr<schema::Schema>> Describe(const schema::Schema& wanted) override;
  Task<StatusOr<std::string>> ReadCatalogStamp(const schema::Schema& wanted) override;
  Task<StatusOr<std::vector<int64_t>>> ReadSequences(const Model& model,
                                                     const Position& at) override;
  Task<StatusOr<std::vector<Remembered>>> ReadOutcomes(uint64_t after_seq, size_t most) override;
  Task<StatusOr<std::vector<Remembered>>> ReadOwed() override;
  Task<StatusOr<WantedMoves>> ReadWantedMoves() override;
  Task<StatusOr<ColdAnswer>> ReadCold(const Model& model, const ColdQuestion& question) override;
  Task<StatusOr<StoredFacts>> ReadFacts(const Model& model,
                                        const std::vector<Read>& reads) override;
  Task<StatusOr<WalkedRows>> Walk(const Model& model, const RowWalk& walk) override;
  Task<StatusOr<Lease>> ReadLease() override;
  Task<StatusOr<bool>> TakeLease(const Lease& seen, const Lease& own) override;
  Task<StatusOr<Lease>> RenewLease(uint64_t holder, bool gives_up) override;
  Task<Status> Retarget(Model& model) override;
  Task<StatusOr<Leftovers>> ReadLeftovers(const schema::Schema& next) override;
  Task<Status> ChangeModel(const ModelChange& change) override;
  Task<Status> Store(const Model& model, const Flush& flush) override;
  Task<StatusOr<HandedOver>> HandOver(const Model& model, const HandOverRequest& request) override;
  Task<Status> OpenTurn(const Model& model, const TurnStart& start, absl::Duration limit) override;
  Task<Status> StopAdmitting(uint64_t turn) override;
  Task<StatusOr<Turn>> CloseTurn(uint64_t turn) override;
  Task<StatusOr<InboxPage>> ReadInbox(const Model& model, const Turn& turn,
                                      const std::vector<int64_t>& sequences) override;
  Task<StatusOr<std::vector<Visitor>>> ReadVisitors() override;
  Task<StatusOr<size_t>> RetryParked(const Model& model, uint64_t epoch) override;
  Task<StatusOr<size_t>> DropRejected(absl::Time before) override;
  Task<StatusOr<std::unique_ptr<Snapshot>>> OpenSnapshot(const Model& model,
                                                         uint64_t epoch) override;

  // For commands, which need more than the pipeline does.
  template <typename T>
  Task<T> Run(std::function<T(Sql&)> work) {
    return connection_.Run<T>(std::move(work));
  }

 private:
  Loop& loop_;
  Scope& scope_;
  const PostgresSettings settings_;
  PostgresConnection connection_;
  int failures_in_triggers_ = 0;  // Attempts at a flush in a row. Only its worker touches this.
};

}  // namespace cellsync
