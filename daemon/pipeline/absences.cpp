#include "daemon/pipeline/absences.h"

#include <absl/cleanup/cleanup.h>
#include <spdlog/spdlog.h>

namespace cellsync {
namespace {

// They are counted, not timed, so that a pause of the daemon puts no cell out.
constexpr int kLooksInSilence = 10;
// Events wait for a cell's last round of catching up, so that should be short.
constexpr absl::Duration kShortRound = absl::Milliseconds(200);
constexpr absl::Duration kAbsencePause = absl::Milliseconds(100);
constexpr size_t kOutcomesAtOnce = 5000;

}  // namespace

void Absences::Start() {
  for (const auto& follower : stores_.followers) {
    if (stores_.config.topology.HasOnlyCells(follower->Server()))
      stores_.scope.Spawn(Tend(*follower));
  }
  stores_.scope.Spawn(WatchForSilence());
  stores_.scope.Spawn(ShowWithheld());
}

Task<Status> Absences::WatchForSilence() {
  for (;;) {
    CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(stores_.config.silence / kLooksInSilence));
    for (const auto& follower : stores_.followers) {
      const size_t server = follower->Server();
      if (follower->CountSilence() < kLooksInSilence || !committer_.IsAwaited(server) ||
          !stores_.config.topology.HasOnlyCells(server) || !committer_.PutOut(server))
        continue;
      changed_.Notify();
      intake_.Wake();
    }
  }
}

Task<Status> Absences::Tend(Follower& follower) {
  for (;;) {
    while (!stores_.out.contains(follower.Server()))
      CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(changed_));
    spdlog::warn("{} is out; events go on, and outcomes that need it wait", follower.Name());
    for (Waiting waiting(stores_.scope); stores_.out.contains(follower.Server());) {
      waiting.For(Unavailable("{} is out", follower.Name()));
      const Status status = co_await BringBack(follower);
      if (status.ok()) continue;
      if (!IsSurprise(status) && !absl::IsUnavailable(status)) {
        const Status verdict = co_await schema_watch_.Explain(database_, status);
        co_return verdict;
      }
      WarnRarely(fmt::format("{}; trying again", Message(status)));
      if (committer_.IsAwaited(follower.Server()) && !committer_.PutOut(follower.Server()))
        co_return status;
      CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(kAbsencePause));
    }
    spdlog::info("{} is back", follower.Name());
    changed_.Notify();
  }
}

// Each round of catching up takes what was applied during the last. Where they do not get shorter,
// events have to wait for a long one.
Task<Status> Absences::BringBack(Follower& follower) {
  CO_ASSIGN_OR_RETURN(
      const Standing standing,
      co_await AwaitOtherRebuild(stores_, follower, installation_.stored.position.installation));
  ++catching_up_;
  const absl::Cleanup done = [this] { --catching_up_; };
  CO_ASSIGN_OR_RETURN(const Position position, co_await MakeSound(follower, standing));
  std::vector<Lagging> one = {{.follower = &follower, .position = position}};
  Runtime& clock = stores_.scope.Clock();
  for (absl::Duration last = absl::InfiniteDuration();;) {
    const absl::Duration began = clock.Elapsed();
    CO_RETURN_IF_ERROR(co_await CatchUpTo(committer_.Applied().offset, one));
    const absl::Duration took = clock.Elapsed() - began;
    const bool has_stopped_gaining = took > last * 0.9;
    if (took < kShortRound || has_stopped_gaining) break;
    last = took;
  }
  const Position goal = committer_.AwaitReturn(follower.Server());
  CO_RETURN_IF_ERROR(co_await CatchUpTo(goal.offset, one));
  if (!one[0].position.Covers(goal) || one[0].position.offset > committer_.Head().offset)
    co_return Surprise("{} is not where it was", follower.Name());
  CO_RETURN_IF_ERROR(co_await MarkReady(stores_, installation_, follower, one[0].position));
  committer_.TakeBack(follower.Server());
  co_return OkStatus();
}

Task<StatusOr<Position>> Absences::MakeSound(Follower& follower, const Standing& standing) {
  CO_ASSIGN_OR_RETURN(const int64_t start, co_await JournalStart(stores_));
  if (standing.position && !standing.has_old_format && IsSound(standing, committer_.Head(), start))
    co_return *standing.position;
  // What looks wrong may only be a later term's work.
  const Position stored = flusher_.Stored();
  CO_ASSIGN_OR_RETURN(const Position now, co_await database_.ReadPosition());
  if (!now.Covers(stored)) co_return Surprise("PostgreSQL is not where it was");
  const RebuildTarget judged{.follower = &follower, .judged = standing.text};
  CO_RETURN_IF_ERROR(co_await Condemn(stores_, judged));
  const std::vector<RebuildTarget> targets = {{.follower = &follower}};
  const RebuildOptions options;
  auto rebuilt = co_await Rebuild(stores_, installation_, targets, options);
  co_return rebuilt;
}

Task<Status> Absences::CatchUpTo(int64_t offset, std::vector<Lagging>& one) {
  CO_RETURN_IF_ERROR(co_await CatchUp(stores_, installation_.model, one, offset));
  if (!one[0].lost) co_return OkStatus();
  Follower& follower = *one[0].follower;
  CO_RETURN_IF_ERROR(co_await follower.Invalidate(follower.PositionText(one[0].position)));
  co_return Surprise("the journal does not continue the position of {}", follower.Name());
}

// An outcome can wait for several cells, and is shown in the pass for the last of them.
Task<Status> Absences::ShowWithheld() {
  uint64_t outages = committer_.Outages();
  for (CellSet shown = 0;;) {
    if (outages != committer_.Outages()) shown = 0;
    outages = committer_.Outages();
    const CellSet withheld = committer_.OutcomesWithheld().cells;
    const CellSet due = withheld & ~stores_.CellsOut() & ~shown;
    if (due != 0) {
      CO_RETURN_IF_ERROR(co_await ShowOutcomesOf(due, outages));
      shown |= due;
      continue;
    }
    if (withheld != 0 && stores_.out.empty()) committer_.SettleWithheld();
    CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(changed_));
  }
}

Task<Status> Absences::ShowOutcomesOf(CellSet cells, uint64_t outages) {
  Scope& scope = stores_.scope;
  const Position withheld_through = committer_.Head();
  const uint64_t last_seq = intake_.Seq();
  flusher_.HurryTo(withheld_through);
  while (!flusher_.Stored().Covers(withheld_through) ||
         !committer_.Applied().Covers(withheld_through))
    CO_RETURN_IF_ERROR(co_await scope.Wait(progress_));
  uint64_t after = committer_.OutcomesWithheld().first_seq - 1;
  while (after < last_seq && outages == committer_.Outages()) {
    CO_ASSIGN_OR_RETURN(std::vector<Remembered> page, co_await Persist(scope, [&] {
                          return database_.ReadOutcomes(after, kOutcomesAtOnce);
                        }));
    if (page.empty()) break;
    after = page.back().seq;
    std::erase_if(page, [&](const Remembered& one) {
      return (one.cells & cells) == 0 || one.seq > last_seq;
    });
    if (!page.empty()) CO_RETURN_IF_ERROR(co_await intake_.Answer(std::move(page)));
  }
  // A PostgreSQL that has lost a flush would have left some out.
  CO_ASSIGN_OR_RETURN(const Position now,
                      co_await Persist(scope, [this] { return database_.ReadPosition(); }));
  if (!now.Covers(withheld_through)) co_return Surprise("PostgreSQL is not where it was");
  for (const Position head = committer_.Head(); !committer_.Applied().Covers(head);)
    CO_RETURN_IF_ERROR(co_await scope.Wait(progress_));
  co_return OkStatus();
}

}  // namespace cellsync
