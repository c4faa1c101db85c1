#include "daemon/pipeline/cold_reads.h"

namespace cellsync {
namespace {

constexpr absl::Duration kSlow = absl::Milliseconds(500);
constexpr size_t kMostLookups = 16'000;
// So that ColdAnswer::kMostBytes stand for fewer than its kMostRows.
constexpr size_t kBytesBesideRow = 256;

}  // namespace

size_t ColdReads::LookupsFor(size_t bytes) const {
  return std::clamp<size_t>(std::min(bytes, ColdAnswer::kMostBytes) / bytes_each_, 1, kMostLookups);
}

void ColdReads::Begin(ColdQuestion question) {
  question_ = std::move(question);
  began_ = stores_.scope.Clock().Elapsed();
  is_void_ = false;
  asked_.Notify();
}

bool ColdReads::IsSlow() const {
  return began_ && stores_.scope.Clock().Elapsed() > *began_ + kSlow;
}

Task<Status> ColdReads::Run(std::function<void()> on_answer) {
  Scope& scope = stores_.scope;
  for (;;) {
    while (!began_ || answer_) CO_RETURN_IF_ERROR(co_await scope.Wait(asked_));
    while (!flusher_.Stored().Covers(absorbed_))
      CO_RETURN_IF_ERROR(co_await scope.Wait(flusher_.Flushed()));
    flushed_before_ = flusher_.Stored();
    CO_ASSIGN_OR_RETURN(answer_, co_await ReadAll());
    on_answer();
  }
}

// If the tables have been altered, the watch on them ends the term and says how.
Task<StatusOr<ColdAnswer>> ColdReads::Read(const ColdQuestion& question) {
  auto answer = co_await database_->ReadCold(model_, question);
  if (IsUnsafe(answer.status()) || IsRefusal(answer.status()))
    co_return Unavailable("reading cold rows: {}", Message(answer.status()));
  co_return answer;
}

// A move needs all of its rows at once.
Task<StatusOr<ColdAnswer>> ColdReads::ReadAll() {
  CO_ASSIGN_OR_RETURN(ColdAnswer all,
                      co_await Persist(stores_.scope, [this] { return Read(question_); }));
  while (question_.purpose == ColdQuestion::Purpose::kMove &&
         all.answered.size() < question_.lookups.size()) {
    const absl::flat_hash_set<FactId> answered(all.answered.begin(), all.answered.end());
    ColdQuestion rest = question_;
    std::erase_if(rest.lookups, [&](const FactId& id) { return answered.contains(id); });
    CO_ASSIGN_OR_RETURN(ColdAnswer more,
                        co_await Persist(stores_.scope, [&] { return Read(rest); }));
    if (!more.position.Covers(all.position)) all.position = more.position;
    all.is_in_turn = all.is_in_turn || more.is_in_turn;
    std::ranges::move(more.families, std::back_inserter(all.families));
    std::ranges::move(more.answered, std::back_inserter(all.answered));
  }
  co_return all;
}

StatusOr<ColdAnswer> ColdReads::TakeAnswer(size_t room) {
  ColdAnswer answer = std::exchange(answer_, std::nullopt).value_or(ColdAnswer());
  const absl::Duration took = stores_.scope.Clock().Elapsed() -
                              std::exchange(began_, std::nullopt).value_or(absl::ZeroDuration());
  if (is_void_) return ColdAnswer();
  if (!answer.position.Covers(flushed_before_))
    return Surprise("PostgreSQL is not where it was: its position is {}", answer.position.Text());
  if (answer.is_in_turn)
    return Surprise("PostgreSQL is in a turn that this daemon has not given it");
  if (question_.purpose == ColdQuestion::Purpose::kLoad) {
    if (room < question_.room / 2) return ColdAnswer();
    stores_.connectors.metrics.cold_misses += answer.answered.size();
    stores_.connectors.metrics.cold_read_seconds.Observe(absl::ToDoubleSeconds(took));
    NoteSize(answer);
  }
  return answer;
}

// The guess rises at once, and falls by steps.
void ColdReads::NoteSize(const ColdAnswer& answer) {
  size_t bytes = 0;
  for (const Family& family : answer.families) {
    for (const Change& row : family.rows) bytes += kBytesBesideRow + row.after.Bytes();
  }
  bytes_each_ = std::max(
      {bytes / std::max<size_t>(answer.answered.size(), 1), bytes_each_ / 8, kBytesBesideRow});
}

}  // namespace cellsync
