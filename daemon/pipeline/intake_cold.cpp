// What intake does between entries for the tables that have cold rows.
#include "daemon/pipeline/intake.h"

namespace cellsync {
namespace {

using Purpose = ColdQuestion::Purpose;

constexpr size_t kMostWishes = 4000;
// So that an ordinary family is never handed over for want of room.
constexpr size_t kLeastRoomForLoad = size_t{512} << 10U;

}  // namespace

Task<Status> Intake::Load(std::vector<FactId> heads) {
  std::ranges::move(heads, std::back_inserter(wishes_));
  Wake();
  while (!wishes_.empty()) CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
  co_return OkStatus();
}

void Intake::Wish(const Table& table, std::string_view row_key) {
  if (table.family && wishes_.size() < kMostWishes)
    wishes_.push_back(
        FactId::Of(FactId::Kind::kRow, *table.family, 0, std::string(FamilyKey(table, row_key))));
}

Task<StatusOr<size_t>> Intake::Evict(std::vector<Family> families, int64_t flushed) {
  while (eviction_) CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
  const auto eviction =
      std::make_shared<Eviction>(Eviction{.families = std::move(families), .flushed = flushed});
  eviction_ = eviction;
  Wake();
  while (!eviction->evicted) CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
  co_return *eviction->evicted;
}

Task<StatusOr<bool>> Intake::ServeColdRows() {
  if (cold_reads_.HasAnswer()) {
    CO_ASSIGN_OR_RETURN(ColdAnswer answer, cold_reads_.TakeAnswer(RoomForLoad()));
    Task<Status> planning =
        cold_reads_.Purpose() == Purpose::kMove ? PlanMove(answer) : PlanLoad(answer);
    CO_RETURN_IF_ERROR(co_await planning);
  } else if (eviction_ && !cold_reads_.IsUnderWay()) {
    CO_RETURN_IF_ERROR(co_await PlanEviction());
  } else {
    co_return false;
  }
  progress_.Notify();
  CO_RETURN_IF_ERROR(co_await GiveWay());
  co_return true;
}

// The events that have waited go to the journal with their rows, and so share the broker's sync.
Task<Status> Intake::PlanLoad(ColdAnswer& answer) {
  BeginEntry();
  for (;;) {
    std::vector<Read> reads = planner_.Load(answer);
    if (reads.empty()) break;
    CO_RETURN_IF_ERROR(co_await Learn(std::move(reads)));
  }
  if (std::optional<Entry> entry = FinishEntry()) {
    CO_RETURN_IF_ERROR(co_await GiveWay());
    CO_RETURN_IF_ERROR(co_await Submit(*std::move(entry)));
  }
  for (const auto& [source, cursor] : planner_.ResumeAfterLoad())
    feed_.Rewind(source.first, source.second, cursor);
  if (!planner_.Idle() && !committer_.IsFull()) CO_RETURN_IF_ERROR(co_await PlanEntry());
  committer_.Append();
  co_return OkStatus();
}

Task<Status> Intake::PlanEviction() {
  const std::shared_ptr<Eviction> eviction = std::exchange(eviction_, nullptr);
  std::vector<Family>& families = eviction->families;
  std::erase_if(families, [&](const Family& family) {
    return stamps_.HasChangedAfter(family.table, family.key, eviction->flushed);
  });
  const size_t count = families.size();
  if (count > 0) {
    BeginEntry();
    planner_.Evict(std::move(families), eviction->flushed);
    Task<Status> submitting = Submit(planner_.Finish().value_or(Entry()));
    CO_RETURN_IF_ERROR(co_await submitting);
    committer_.Append();
  }
  eviction->evicted = count;
  co_return OkStatus();
}

// Those that may be cold, and have index entries to take along.
std::vector<FactId> Intake::ColdRowsOfMove() const {
  std::vector<FactId> rows;
  if (!move_ || !has_cold_rows_) return rows;
  for (const auto& [id, key] : noted_->at(move_->bucket)) {
    const Table& table = model_.tables[id];
    if (table.family && !table.indexes.empty())
      rows.push_back(FactId::Of(FactId::Kind::kRow, id, 0, key));
  }
  return rows;
}

void Intake::AskForColdRows() {
  if (cold_reads_.IsUnderWay()) return;
  const bool is_turn_of_events =
      cold_reads_.Purpose() == Purpose::kMove && !planner_.AwaitingRows().Empty();
  if (move_ && stores_.out.empty() && !is_turn_of_events)
    return cold_reads_.Begin({.purpose = Purpose::kMove, .lookups = ColdRowsOfMove()});
  if ((planner_.AwaitingRows().Empty() && wishes_.empty()) || LacksRoomInRedis()) return;
  std::vector<FactId> lookups = planner_.Known().TakeWanted();
  const size_t most = cold_reads_.LookupsFor(RoomForLoad());
  lookups.resize(std::min(lookups.size(), most));
  for (; lookups.size() < most && !wishes_.empty(); wishes_.pop_front())
    lookups.push_back(std::move(wishes_.front()));
  cold_reads_.Begin({.lookups = std::move(lookups), .room = RoomForLoad()});
  progress_.Notify();
}

size_t Intake::RoomForLoad() const { return std::max(memory_.Room() / 2, kLeastRoomForLoad); }

// Eviction makes room, but only for as long as PostgreSQL answers.
bool Intake::LacksRoomInRedis() const {
  return has_cold_rows_ && memory_.Room() == 0 && !turns_.IsPostgresOut() && !cold_reads_.IsSlow();
}

}  // namespace cellsync
