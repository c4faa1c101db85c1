#include "daemon/recovery/recovery.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>

#include "core/keyspace/row_format.h"
#include "daemon/recovery/catch_up.h"
#include "daemon/stores/journal_reader.h"
#include "daemon/stores/visitors.h"

namespace cellsync {
namespace {

// A rebuild whose token has not moved for this long is taken over.
constexpr absl::Duration kTokenPatience = absl::Seconds(5);
constexpr absl::Duration kTokenPoll = absl::Milliseconds(200);
constexpr int64_t kRecordsOfLeeway = 8;

// Before a rebuild or a stop: what looks wrong may only be a later term's work.
Task<Status> ConfirmTerm(Stores& stores, int64_t claim_offset) {
  CO_ASSIGN_OR_RETURN(const int64_t end, co_await JournalEnd(stores));
  co_return end == claim_offset + 1 ? OkStatus()
                                    : Surprise("another daemon has written to the journal");
}

Task<Status> StopForGap(Stores& stores, Position stored, int64_t claim_offset, std::string cause) {
  CO_RETURN_IF_ERROR(co_await ConfirmTerm(stores, claim_offset));
  CO_ASSIGN_OR_RETURN(const Position now, co_await Persist(stores.scope, [&] {
                        return stores.database->ReadPosition();
                      }));
  if (now != stored) co_return Surprise("PostgreSQL's position has moved");
  co_return Unsafe(
      "the journal {} does not continue PostgreSQL's position, offset {}: {}. Restore whichever is "
      "out of date, or run "
      "`cellsync reset` to go on from PostgreSQL as it stands",
      stores.config.JournalTopic(), stored.offset, cause);
}

Task<Status> StoreDirty(Stores& stores, const Model& model, Dirty& dirty,
                        bool accepts_lost_writes) {
  while (!dirty.Empty()) {
    Flush flush = dirty.Take();
    flush.accepts_lost_writes = accepts_lost_writes;
    CO_RETURN_IF_ERROR(
        co_await Persist(stores.scope, [&] { return stores.database->Store(model, flush); }));
  }
  co_return OkStatus();
}

// Returns the claim's position. DataLoss: the journal does not continue `stored`.
Task<StatusOr<Position>> FlushJournal(Stores& stores, const Model& model, Position& stored,
                                      Position claim, bool accepts_lost_writes) {
  CO_ASSIGN_OR_RETURN(const int64_t start, co_await JournalStart(stores));
  if (stored.offset < start)
    co_return absl::DataLossError(fmt::format("it has been trimmed up to {}", start));
  if (stored.offset >= claim.offset) co_return absl::DataLossError("it ends before that");
  Chain chain(model, stored);
  Dirty dirty(model, stored, stores.config.most_churn);
  for (JournalReader reader(stores, stored.offset, claim.offset); !reader.Done();) {
    CO_ASSIGN_OR_RETURN(const JournalRecord record, co_await reader.Next());
    CO_ASSIGN_OR_RETURN(const std::optional<Step> step, chain.Feed(record));
    if (step) dirty.Add(*step);
    if (dirty.Empty() || (!reader.Done() && dirty.Bytes() < stores.config.dirty_bytes / 2))
      continue;
    CO_RETURN_IF_ERROR(co_await StoreDirty(stores, model, dirty, accepts_lost_writes));
    stored = chain.Reached();
  }
  if (stored.claim != claim.claim || stored.offset != claim.offset)
    co_return Surprise("the claim is not where Kafka said");
  co_return stored;
}

// The flush would close the turn anyway, but fail the sessions that are in it.
Task<Status> AwaitVisitors(Stores& stores, const std::optional<Turn>& turn) {
  if (!turn || turn->phase >= Turn::Phase::kClosed) co_return OkStatus();
  Waiting waiting(stores.scope);
  const VisitorListener listener = [&](const std::vector<Visitor>& visitors) {
    const auto inside = std::ranges::find_if(visitors, &Visitor::IsInside);
    if (inside != visitors.end())
      waiting.For(Unavailable("waiting for session {} to end its turn", inside->pid));
    return true;
  };
  const Status status = co_await DrainTurn(stores.scope, *stores.database, turn->id, listener);
  // It belongs to a server that has been restarted or replaced since, so nobody is in it.
  co_return IsSurprise(status) ? OkStatus() : status;
}

// Readers are kept off these at once, before common shows outcomes whose rows they lack.
Task<Status> CondemnInTerm(Stores& stores, int64_t claim_offset, RebuildTarget target,
                           std::vector<RebuildTarget>& unsound) {
  CO_RETURN_IF_ERROR(co_await ConfirmTerm(stores, claim_offset));
  CO_RETURN_IF_ERROR(co_await Condemn(stores, target));
  unsound.push_back({.follower = target.follower});
  co_return OkStatus();
}

Task<Status> AwaitInto(Stores& stores, Follower& follower, uint64_t installation,
                       Standing& standing) {
  CO_ASSIGN_OR_RETURN(standing, co_await AwaitOtherRebuild(stores, follower, installation));
  co_return OkStatus();
}

Task<StatusOr<std::vector<Standing>>> AwaitOtherRebuilds(Stores& stores, uint64_t installation) {
  std::vector<Standing> standings(stores.followers.size());
  std::vector<Task<Status>> waits;
  for (Follower* follower : InOrderOfApplying(stores))
    waits.push_back(AwaitInto(stores, *follower, installation, standings[follower->Server()]));
  CO_RETURN_IF_ERROR(co_await stores.scope.All(std::move(waits)));
  // Whoever has finished may have moved the others on.
  auto now = co_await LookAtFollowers(stores, installation);
  co_return now;
}

// It outlives whoever has given up waiting for it.
struct Looks {
  std::map<size_t, Standing> standings;
  Signal changed;
};

Task<Status> LookInto(std::shared_ptr<Looks> looks, Stores& stores, Follower& follower,
                      uint64_t installation) {
  CO_ASSIGN_OR_RETURN(Standing standing, co_await LookAtFollower(stores, follower, installation));
  looks->standings[follower.Server()] = std::move(standing);
  looks->changed.Notify();
  co_return OkStatus();
}

Task<StatusOr<Reply>> AskCommon(Stores& stores, const Position& head, const Commands& question) {
  Follower& common = *stores.followers[stores.config.topology.common];
  Standing standing;
  CO_ASSIGN_OR_RETURN(Replies replies, co_await common.Read(question, standing));
  if (standing.position != head) co_return Surprise("{} is not where it was", common.Name());
  co_return std::move(replies.at(0));
}

Task<Status> UpgradeIds(Stores& stores, const Installation& installation) {
  const Position& head = installation.stored.position;
  const Commands ask{"HLEN", Keys(installation.model).IdsOfFormat1()};
  CO_ASSIGN_OR_RETURN(const Reply old_ids, co_await AskCommon(stores, head, ask));
  if (old_ids.integer == 0) co_return OkStatus();
  Follower& common = *stores.followers[stores.config.topology.common];
  spdlog::info("{} has ids in an older format; loading them anew", common.Name());
  const std::vector<RebuildTarget> targets = {
      {.follower = &common, .judged = common.PositionText(head)}};
  const RebuildOptions options{.only_ids = true};
  const auto reloaded = co_await Rebuild(stores, installation, targets, options);
  co_return reloaded.status();
}

}  // namespace

Task<StatusOr<IdState>> ReadIdState(Stores& stores, const Installation& installation) {
  const Keys keys(installation.model);
  const Commands ask{"MGET", keys.IdCount(), keys.Withheld()};
  CO_ASSIGN_OR_RETURN(const Reply both,
                      co_await AskCommon(stores, installation.stored.position, ask));
  co_return IdState{.count = ToNumber<uint64_t>(both.elements.at(0).text).value_or(0),
                    .withheld = Withheld::Parse(both.elements.at(1).text)};
}

bool IsSound(const Standing& standing, const Position& head, int64_t start) {
  const auto& at = standing.position;
  return at && at->epoch == head.epoch && at->offset >= start && at->offset <= head.offset;
}

Task<Status> LeaveOutSlowCells(Stores& stores, const Installation& installation) {
  const Topology& topology = stores.config.topology;
  const Position& head = installation.stored.position;
  const auto looks = std::make_shared<Looks>();
  for (const auto& follower : stores.followers)
    stores.scope.Spawn(LookInto(looks, stores, *follower, head.installation));
  std::map<size_t, Standing>& standings = looks->standings;
  while (!standings.contains(topology.common) || !standings.contains(topology.finder))
    CO_RETURN_IF_ERROR(co_await stores.scope.Wait(looks->changed));
  Runtime& clock = stores.scope.Clock();
  const absl::Duration deadline = clock.Elapsed() + stores.config.silence;
  while (standings.size() < topology.servers && clock.Elapsed() < deadline)
    CO_RETURN_IF_ERROR(co_await stores.scope.Wait(looks->changed, deadline - clock.Elapsed()));
  // Then one pass over the tables serves all.
  const bool waits_anyway = !IsSound(standings[topology.common], head, 0) ||
                            !IsSound(standings[topology.finder], head, 0);
  // Common is ahead of a cell only if that has been out, or by an entry that has nothing for
  // common.
  const int64_t least_offset =
      standings[topology.common].position.value_or(Position()).offset - kRecordsOfLeeway;
  for (size_t server = 0; server < topology.servers; ++server) {
    const auto found = standings.find(server);
    const bool is_quick =
        found != standings.end() && (waits_anyway || found->second.has_old_format ||
                                     IsSound(found->second, head, least_offset));
    if (!is_quick && topology.HasOnlyCells(server)) stores.out.insert(server);
  }
  co_return OkStatus();
}

Task<Status> Condemn(Stores& stores, const RebuildTarget& target) {
  CO_RETURN_IF_ERROR(co_await target.follower->Invalidate(target.judged));
  spdlog::info("{} {}; rebuilding it from PostgreSQL", target.follower->Name(),
               target.judged ? "cannot catch up from the journal" : "is empty");
  ++stores.connectors.metrics.rebuilds[stores.config.topology.RolesOf(target.follower->Server())];
  co_return OkStatus();
}

Task<StatusOr<Standing>> AwaitOtherRebuild(Stores& stores, Follower& follower,
                                           uint64_t installation) {
  Value token;
  Waiting waiting(stores.scope);
  for (absl::Duration still;; still += kTokenPoll) {
    CO_ASSIGN_OR_RETURN(Standing standing, co_await LookAtFollower(stores, follower, installation));
    if (standing.text != token) still = absl::ZeroDuration();
    if (!standing.rebuilding || still >= kTokenPatience) co_return standing;
    if (!token) spdlog::info("a rebuild has been started elsewhere; waiting for it");
    waiting.For(Unavailable("waiting for a rebuild that was started elsewhere"));
    token = std::move(standing.text);
    CO_RETURN_IF_ERROR(co_await stores.scope.Sleep(kTokenPoll));
  }
}

Task<StatusOr<Position>> AppendClaim(Stores& stores, Producer& journal, const Position& stored) {
  Position claim = stored;
  claim.claim = stores.scope.Clock().Random();
  claim.number = 0;
  const auto sent = journal.Send(ClaimRecord(claim.installation, claim.claim));
  CO_ASSIGN_OR_RETURN(claim.offset, co_await sent);
  co_return claim;
}

Task<Status> ClaimAndFlush(Stores& stores, Producer& journal, Installation& installation,
                           bool accepts_lost_writes) {
  CO_RETURN_IF_ERROR(co_await AwaitVisitors(stores, installation.stored.turn));
  Position stored = installation.stored.position;
  CO_ASSIGN_OR_RETURN(const Position claim, co_await AppendClaim(stores, journal, stored));
  const auto flushed =
      co_await FlushJournal(stores, installation.model, stored, claim, accepts_lost_writes);
  if (absl::IsDataLoss(flushed.status())) {
    const std::string cause(Message(flushed.status()));
    const Status verdict = co_await StopForGap(stores, stored, claim.offset, cause);
    co_return verdict;
  }
  CO_RETURN_IF_ERROR(flushed.status());
  CO_ASSIGN_OR_RETURN(installation.stored, co_await Persist(stores.scope, [&] {
                        return stores.database->ReadStored();
                      }));
  if (installation.stored.position != *flushed)
    co_return Surprise("PostgreSQL's position has moved");
  const std::optional<Turn>& turn = installation.stored.turn;
  if (turn && turn->phase < Turn::Phase::kClosed)
    co_return Surprise("someone else has opened a turn");
  if (!turn || turn->phase != Turn::Phase::kLost) co_return OkStatus();
  co_return LostTurn("the journal has only a part of it");
}

Task<StatusOr<std::vector<RebuildTarget>>> CatchUpSound(Stores& stores,
                                                        const Installation& installation) {
  const Position& head = installation.stored.position;
  CO_ASSIGN_OR_RETURN(const std::vector<Standing> standings,
                      co_await AwaitOtherRebuilds(stores, head.installation));
  CO_ASSIGN_OR_RETURN(const int64_t start, co_await JournalStart(stores));
  const bool reads_format_1 = std::ranges::none_of(installation.model.tables, DiffersInFormat1);
  const Commands nothing;
  std::vector<Lagging> lagging;
  std::vector<RebuildTarget> unsound;
  for (Follower* follower : InOrderOfApplying(stores)) {
    const Standing& standing = standings[follower->Server()];
    const auto& at = standing.position;
    const bool is_legible = reads_format_1 || !standing.has_old_format;
    if (at && is_legible && IsSound(standing, head, start)) {
      if (standing.has_old_format)
        CO_RETURN_IF_ERROR(
            co_await follower->Swap(standing.text, follower->PositionText(*at), nothing));
      lagging.push_back({.follower = follower, .position = *at});
    } else {
      const RebuildTarget target{.follower = follower, .judged = standing.text};
      CO_RETURN_IF_ERROR(co_await CondemnInTerm(stores, head.offset, target, unsound));
    }
  }
  CO_RETURN_IF_ERROR(co_await CatchUp(stores, installation.model, lagging, head.offset));
  for (const Lagging& one : lagging) {
    if (one.position == head && !one.lost) continue;
    const RebuildTarget target{.follower = one.follower,
                               .judged = one.follower->PositionText(one.position)};
    CO_RETURN_IF_ERROR(co_await CondemnInTerm(stores, head.offset, target, unsound));
  }
  co_return unsound;
}

Task<Status> MendFollowers(Stores& stores, const Installation& installation,
                           const RebuildOptions& options) {
  const Position& head = installation.stored.position;
  CO_ASSIGN_OR_RETURN(const std::vector<RebuildTarget> unsound,
                      co_await CatchUpSound(stores, installation));
  if (!unsound.empty()) {
    CO_ASSIGN_OR_RETURN(const Position rebuilt,
                        co_await Rebuild(stores, installation, unsound, options));
    if (rebuilt != head) co_return Surprise("PostgreSQL's position has moved");
  }
  CO_RETURN_IF_ERROR(co_await UpgradeIds(stores, installation));
  for (Follower* follower : InOrderOfApplying(stores))
    CO_RETURN_IF_ERROR(co_await MarkReady(stores, installation, *follower, head));
  co_return OkStatus();
}

}  // namespace cellsync
