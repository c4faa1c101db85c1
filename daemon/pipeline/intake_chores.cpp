// What intake does between entries for the mover and the builder.
#include "core/plan/residence.h"
#include "daemon/pipeline/intake.h"

namespace cellsync {

Task<StatusOr<size_t>> Intake::MoveBucket(size_t bucket, std::string cell) {
  move_ = {.bucket = bucket, .from = placement_.AllBuckets()[bucket], .to = std::move(cell)};
  feed_.Arrivals().Notify();
  while (move_) CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
  co_return rows_moved_;
}

Task<Status> Intake::Build(BuildStep step, RowWalk* walk) {
  build_step_ = std::move(step);
  build_walk_ = walk != nullptr ? std::optional(*walk) : std::nullopt;
  Wake();
  while (build_step_) CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
  if (build_walk_) *walk = *build_walk_;
  co_return OkStatus();
}

Task<Status> Intake::PlanBuild(BuildStep& step, std::optional<RowWalk>& walk) {
  BeginEntry();
  if (walk) {
    CO_ASSIGN_OR_RETURN(step.rows, co_await sources_.Walk(*walk));
  }
  for (;;) {
    std::vector<Read> reads = planner_.Build(step);
    if (reads.empty()) break;
    CO_RETURN_IF_ERROR(co_await Learn(std::move(reads)));
  }
  Task<Status> submitting = Submit(planner_.Finish().value_or(Entry()));
  CO_RETURN_IF_ERROR(co_await submitting);
  committer_.Append();
  co_return OkStatus();
}

void Intake::NoteInsertsOf(const Entry& entry) {
  if (noted_ == nullptr) return;
  const auto note = [&](size_t id, const std::string& key) {
    const Table& table = model_.tables[id];
    if (table.on_common || table.is_only_in_postgres) return;
    const auto rows = noted_->find(BucketOf(table, key));
    if (rows != noted_->end()) rows->second.emplace(id, key);
  };
  for (const Change& change : entry.changes) {
    if (!change.before) note(change.table, change.key);
  }
  for (const Family& family : entry.loaded) {
    note(family.table, family.key);
    for (const Change& row : family.rows) note(row.table, row.key);
  }
}

Task<Status> Intake::PlanMove(const ColdAnswer& cold) {
  Entry gathered;
  for (const auto& [table, key] : noted_->at(move_->bucket))
    gathered.moved_rows.push_back({.table = table, .key = key});
  BeginEntry();
  for (;;) {
    if (!GatherRows(model_, cold, planner_.Known(), gathered)) {
      AbandonEntry();
      co_return OkStatus();
    }
    std::vector<Read> reads = planner_.Known().TakeReads();
    if (reads.empty()) break;
    CO_RETURN_IF_ERROR(co_await Learn(std::move(reads)));
  }
  if (!stores_.out.empty()) {
    AbandonEntry();
    co_return OkStatus();
  }
  rows_moved_ = gathered.moved_rows.size();
  Entry entry = planner_.Finish().value_or(Entry());
  entry.move = move_;
  entry.moved_rows = std::move(gathered.moved_rows);
  entry.moved_tombstones = std::move(gathered.moved_tombstones);
  CO_RETURN_IF_ERROR(co_await Submit(std::move(entry)));
  committer_.Append();
  // Until every server has it, a read could look for a row in the wrong cell.
  while (committer_.Applied() != committer_.Head())
    CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
  move_.reset();
  progress_.Notify();
  co_return OkStatus();
}

}  // namespace cellsync
