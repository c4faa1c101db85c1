#include "daemon/term/term.h"

#include <spdlog/spdlog.h>
#include "connectors/postgres/time_zone.h"
#include "core/model/build.h"
#include "daemon/recovery/recovery.h"

namespace cellsync {
namespace {

// At a stop, Redis gets this long after the flush. The next term brings it up to date anyway.
constexpr absl::Duration kApplyGrace = absl::Seconds(1);

// The same goes for a turn that is under way.
constexpr absl::Duration kTurnGrace = absl::Seconds(5);

StatusOr<SessionRules> RulesOf(const Model& model) {
  const auto zone = LoadPostgresZone(model.time_zone);
  if (!zone && model.DependsOnZone()) {
    return Unsafe(
        "defaults, CHECKs or functions depend on PostgreSQL's time zone, {}, which this host does "
        "not know; "
        "install tzdata, or give the database a zone by its name, such as Europe/Paris",
        Quoted(model.time_zone));
  }
  return SessionRules{
      .zone = zone.value_or(absl::UTCTimeZone()),
      .has_infinite_intervals = !model.PostgresIsOlderThan(kFirstWithInfiniteIntervals)};
}

}  // namespace

Term::Pipeline::Pipeline(Stores& stores, const Installation& installation, SessionRules session,
                         Producer& journal, Membership& membership, std::vector<int64_t> sequences,
                         uint64_t id_count, std::unique_ptr<Database> for_chores,
                         std::unique_ptr<Database> for_turns,
                         std::unique_ptr<Database> for_cold_rows)
    : placement(stores.config.topology, installation.stored.buckets),
      feed(stores, installation.stored.CursorsPastTurn()),
      flusher(stores, installation, membership, progress),
      committer(stores, installation, placement, id_count, journal, flusher, progress),
      schema_watch(stores.config, installation),
      turns(stores, installation.model, std::move(for_turns), sequences, committer, flusher,
            schema_watch, progress),
      cold_reads(stores, installation.model, std::move(for_cold_rows), flusher),
      memory(stores, installation.model, committer),
      intake(stores, installation, session, placement, std::move(sequences), feed, committer,
             flusher, turns, cold_reads, memory, progress),
      second_connection(std::move(for_chores)),
      housekeeper(stores, installation, *second_connection, feed, intake, committer, flusher,
                  schema_watch),
      mover(stores, installation.model, placement, *second_connection, intake, committer, flusher,
            progress),
      evictor(stores, installation.model, placement, *second_connection, intake, committer, flusher,
              memory, progress) {
  schema_watch.on_new_functions = std::bind_front(&Intake::SetLibrary, &intake);
}

void Term::Stop() {
  if (role_ >= Role::kActive) {
    stop_.Notify();
  } else if (unflushed_ && role_ != Role::kStandby) {
    scope_.End(Unavailable("it was still {}", RoleName(role_)));
  } else {
    // A standby leaves the flush to the daemon that has taken over.
    scope_.End(OkStatus());
  }
}

std::optional<uint64_t> Term::Unflushed() const {
  if (role_ < Role::kActive) return unflushed_;
  const Position& head = pipeline_->committer.Head();
  if (pipeline_->flusher.Stored() == head) return std::nullopt;
  return head.claim;
}

Vitals Term::Observe() const {
  Vitals vitals{.role = role_, .trouble = scope_.Trouble()};
  if (role_ < Role::kActive) return vitals;
  const int64_t head = pipeline_->committer.Head().offset;
  vitals.lag = pipeline_->housekeeper.Lag();
  pipeline_->flusher.Observe(vitals);
  pipeline_->turns.Observe(vitals);
  vitals.held_events = pipeline_->intake.HeldCount();
  vitals.events_awaiting_rows = pipeline_->intake.AwaitingRowsCount();
  pipeline_->evictor.Observe(vitals);
  vitals.postgres_behind = head - pipeline_->flusher.Stored().offset;
  for (size_t server = 0; server < config_.servers.size(); ++server)
    vitals.servers_behind.push_back(head - pipeline_->committer.OffsetOf(server));
  return vitals;
}

void Term::Become(Role role) {
  role_ = role;
  on_role_(role);
}

Task<Status> Term::Serve() {
  CO_RETURN_IF_ERROR(co_await StandBy());
  scope_.Spawn(WatchMembership());
  CO_RETURN_IF_ERROR(co_await Recover());
  scope_.Spawn(pipeline_->flusher.Run());
  pipeline_->committer.Start();
  if (installation_.stored.turn)
    CO_RETURN_IF_ERROR(co_await pipeline_->intake.AbsorbInherited(*installation_.stored.turn));
  CO_RETURN_IF_ERROR(scope_.Alive());
  ++connectors_.metrics.terms;
  Become(Role::kActive);
  if (takes_events_) scope_.Spawn(pipeline_->feed.Run());
  scope_.Spawn(pipeline_->intake.Run());
  const auto wake = [this] { pipeline_->intake.Wake(); };
  scope_.Spawn(pipeline_->turns.Watch(wake));
  if (installation_.model.HasColdRows()) {
    scope_.Spawn(pipeline_->cold_reads.Run(wake));
    scope_.Spawn(pipeline_->memory.Run(wake));
    pipeline_->evictor.Start();
  }
  scope_.Spawn(pipeline_->mover.Run());
  pipeline_->housekeeper.Start();
  CO_RETURN_IF_ERROR(co_await scope_.Wait(stop_));
  const Status drained = co_await Drain();
  co_return drained;
}

// Each term joins the group afresh, so a daemon that has been replaced learns of it before it
// claims.
Task<Status> Term::StandBy() {
  Become(Role::kConnecting);
  CO_ASSIGN_OR_RETURN(stores_, Stores::Open(connectors_, scope_, config_));
  // A daemon that could never become active says so now, not at a failover.
  CO_ASSIGN_OR_RETURN(installation_, co_await ReadInstallation(*stores_));
  if (unflushed_ != installation_.stored.position.claim) unflushed_.reset();
  CO_RETURN_IF_ERROR((co_await JournalEnd(*stores_)).status());
  CO_ASSIGN_OR_RETURN(membership_, connectors_.JoinGroup());
  CO_ASSIGN_OR_RETURN(journal_, connectors_.NewJournalProducer(scope_));
  Become(Role::kStandby);
  while (!membership_->Leads()) CO_RETURN_IF_ERROR(co_await scope_.Wait(membership_->Changes()));
  co_return OkStatus();
}

Task<Status> Term::WatchMembership() {
  while (membership_->Leads()) CO_RETURN_IF_ERROR(co_await scope_.Wait(membership_->Changes()));
  co_return Surprise("the group has taken the journal's partition away");
}

Task<Status> Term::Recover() {
  Become(Role::kRecovering);
  CO_ASSIGN_OR_RETURN(installation_, co_await ReadInstallation(*stores_));
  if (const Status callable = CheckCallable(installation_.model); !callable.ok())
    spdlog::warn("{}; its calls are rejected", Message(callable));
  CO_RETURN_IF_ERROR(co_await ClaimAndFlush(*stores_, *journal_, installation_));
  unflushed_.reset();
  membership_->Commit(installation_.stored.cursors);
  const RebuildOptions options;
  CO_RETURN_IF_ERROR(co_await MendFollowers(*stores_, installation_, options));
  CO_ASSIGN_OR_RETURN(auto sequences, co_await Persist(scope_, [&] {
                        return stores_->database->ReadSequences(installation_.model,
                                                                installation_.stored.position);
                      }));
  CO_ASSIGN_OR_RETURN(const uint64_t id_count, co_await ReadIdCount(*stores_, installation_));
  CO_ASSIGN_OR_RETURN(auto for_chores, connectors_.NewDatabase(scope_));
  CO_ASSIGN_OR_RETURN(auto for_turns, connectors_.NewDatabase(scope_));
  CO_ASSIGN_OR_RETURN(auto for_cold_rows, connectors_.NewDatabase(scope_));
  CO_ASSIGN_OR_RETURN(const SessionRules session, RulesOf(installation_.model));
  pipeline_ = std::make_unique<Pipeline>(*stores_, installation_, session, *journal_, *membership_,
                                         std::move(sequences), id_count, std::move(for_chores),
                                         std::move(for_turns), std::move(for_cold_rows));
  const Status opened = co_await pipeline_->feed.Open();
  co_return opened;
}

Task<Status> Term::FinishTurn() {
  pipeline_->turns.Stop();
  const absl::Duration deadline = scope_.Clock().Elapsed() + kTurnGrace;
  while (pipeline_->intake.IsInTurn() && scope_.Clock().Elapsed() < deadline)
    CO_RETURN_IF_ERROR(
        co_await scope_.Wait(pipeline_->progress, deadline - scope_.Clock().Elapsed()));
  co_return OkStatus();
}

Task<Status> Term::Drain() {
  Become(Role::kStopping);
  Committer& committer = pipeline_->committer;
  Flusher& flusher = pipeline_->flusher;
  CO_RETURN_IF_ERROR(co_await FinishTurn());
  committer.Close();
  flusher.Hurry();
  const uint64_t failed_before = flusher.Failures();
  while (flusher.Stored() != committer.Head()) {
    CO_RETURN_IF_ERROR(co_await scope_.Wait(pipeline_->progress));
    // The first failure may only be a connection that had gone stale.
    if (flusher.Failures() > failed_before + 1) co_return flusher.LastFailure();
  }
  const absl::Duration deadline = scope_.Clock().Elapsed() + kApplyGrace;
  while (committer.Applied() != committer.Head() && scope_.Clock().Elapsed() < deadline) {
    CO_RETURN_IF_ERROR(
        co_await scope_.Wait(pipeline_->progress, deadline - scope_.Clock().Elapsed()));
  }
  if (pipeline_->turns.IsPostgresOut()) co_return OkStatus();
  const Status left_open = co_await pipeline_->turns.LeaveOpen();
  if (!left_open.ok())
    spdlog::warn("no session can take a turn until a daemon runs: {}", Message(left_open));
  co_return OkStatus();
}

}  // namespace cellsync
