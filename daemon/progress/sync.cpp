#include "daemon/progress/sync.h"

#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

constexpr absl::Duration kPoll = absl::Milliseconds(25);

// The answer is no, with what is missing, until it is done. `flushed` keeps the position at which
// PostgreSQL first had it all.
Task<Status> CheckProgress(Stores& stores, const Cursors& goal, std::optional<uint64_t> turn,
                           std::optional<Position>& flushed) {
  if (!flushed) {
    CO_ASSIGN_OR_RETURN(const Stored stored, co_await stores.database->ReadStored());
    if (const int64_t behind = OffsetsBetween(stored.cursors, goal))
      co_return AnswerIsNo("PostgreSQL lacks {}", Counted(behind, "event"));
    if (stored.turn && stored.turn->id == turn)
      co_return AnswerIsNo("Redis lacks what was written in a turn");
    flushed = stored.position;
  }
  const Position position = *flushed;
  CO_ASSIGN_OR_RETURN(const auto standings,
                      co_await LookAtFollowers(stores, position.installation));
  for (const auto& follower : stores.followers) {
    const Standing& standing = standings[follower->Server()];
    const bool same_epoch = standing.position && standing.position->epoch == position.epoch;
    if (!same_epoch) flushed.reset();
    if (!standing.ready || !same_epoch || standing.position->offset < position.offset)
      co_return AnswerIsNo("{} has not caught up", follower->Name());
  }
  co_return OkStatus();
}

}  // namespace

Task<StatusOr<Cursors>> ReadTopicEnds(Stores& stores) {
  return ReadTopicOffsets(stores, std::nullopt);
}

Task<StatusOr<Cursors>> ReadTopicOffsets(Stores& stores, std::optional<absl::Time> time) {
  Cursors cursors;
  for (const std::string& topic : stores.config.topics) {
    auto reading = time ? stores.cluster->OffsetsAt(topic, *time) : stores.cluster->Ends(topic);
    CO_ASSIGN_OR_RETURN(const auto ends, co_await reading);
    for (int32_t number = 0; number < std::ssize(ends); ++number)
      cursors[{.topic = topic, .number = number}].next = ends[number];
  }
  co_return cursors;
}

Task<Status> AwaitSync(Stores& stores, absl::Duration timeout) {
  CO_ASSIGN_OR_RETURN(const Stored stored, co_await stores.database->ReadStored());
  CO_RETURN_IF_ERROR((co_await LookAtFollowers(stores, stored.position.installation)).status());
  CO_ASSIGN_OR_RETURN(const Cursors goal, co_await ReadTopicEnds(stores));
  // A server that has answered once is waited for.
  std::optional<uint64_t> written_turn;
  if (stored.turn && stored.turn->digest != 0) written_turn = stored.turn->id;
  const Status status = co_await AwaitOffsets(stores, goal, timeout, written_turn);
  co_return status;
}

Task<Status> AwaitOffsets(Stores& stores, const Cursors& goal, absl::Duration timeout,
                          std::optional<uint64_t> turn) {
  const absl::Duration deadline = stores.scope.Clock().Elapsed() + timeout;
  for (std::optional<Position> flushed;;) {
    const Status status = co_await CheckProgress(stores, goal, turn, flushed);
    if (!IsAnswerNo(status) && !absl::IsUnavailable(status)) co_return status;
    if (stores.scope.Clock().Elapsed() >= deadline)
      co_return Within(fmt::format("timed out after {}", absl::FormatDuration(timeout)), status);
    CO_RETURN_IF_ERROR(co_await stores.scope.Sleep(kPoll));
  }
}

}  // namespace cellsync
