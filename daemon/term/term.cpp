#include "daemon/term/term.h"

#include <spdlog/spdlog.h>
#include "connectors/postgres/time_zone.h"
#include "core/model/build.h"
#include "core/model/fingerprint.h"
#include "daemon/recovery/change.h"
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
                         const IdState& ids, Databases databases)

    : placement(stores.config.topology, installation.stored.buckets),
      feed(stores, installation.stored.CursorsPastTurn()),
      flusher(stores, installation, membership, progress),
      committer(stores, installation, placement, ids, journal, flusher, progress),
      schema_watch(stores.config, installation),
      turns(stores, installation.model, std::move(databases.for_turns), sequences, committer,
            flusher, schema_watch, progress),
      cold_reads(stores, installation.model, std::move(databases.for_cold_rows), flusher),
      memory(stores, installation.model, committer),
      sources(stores, installation.model, placement, std::move(databases.for_facts), committer,
              flusher, progress),
      intake(stores, installation, session, placement, std::move(sequences), feed, committer,
             flusher, turns, cold_reads, memory, sources, progress),
      second_connection(std::move(databases.for_chores)),
      absences(stores, installation, *second_connection, intake, committer, flusher, schema_watch,
               progress),
      builder(stores, installation, intake, committer, progress),
      housekeeper(stores, installation, *second_connection, feed, intake, committer, flusher,
                  schema_watch, absences),
      mover(stores, installation.model, placement, *second_connection, intake, committer, flusher,
            progress),
      evictor(stores, installation.model, placement, *second_connection, intake, committer, flusher,
              memory, progress) {
  schema_watch.on_new_functions = std::bind_front(&Intake::SetLibrary, &intake);
}

void Term::Stop() {
  if (role_ >= Role::kActive) {
    is_stopping_ = true;
    ending_.Notify();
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
    vitals.servers_behind[config_.topology.RolesOf(server)] =
        head - pipeline_->committer.OffsetOf(server);
  vitals.servers_out = stores_->out.size();
  vitals.held_up_tables = installation_.model.held_up.size();
  vitals.is_building = installation_.model.stage != Stage::kWhole;
  return vitals;
}

void Term::Become(Role role) {
  role_ = role;
  continuity_.on_role(role);
}

Task<Status> Term::Serve() {
  CO_RETURN_IF_ERROR(co_await StandBy());
  scope_.Spawn(continuity_.tenure.Keep(scope_, *standby_stores_->database));
  CO_RETURN_IF_ERROR(co_await Recover());
  CO_RETURN_IF_ERROR(co_await Explained(Activate()));
  while (!is_stopping_ && !has_built_) CO_RETURN_IF_ERROR(co_await scope_.Wait(ending_));
  if (!is_stopping_) {
    CO_RETURN_IF_ERROR(co_await FlushAll());
    const Position& head = pipeline_->committer.Head();
    if (pipeline_->committer.Applied() == head) continuity_.stage_done_at = head;
    if (!is_stopping_) co_return Surprise("a stage of building is over");
  }
  const Status drained = co_await Drain();
  co_return drained;
}

Task<Status> Term::StandBy() {
  Become(Role::kConnecting);
  CO_ASSIGN_OR_RETURN(standby_stores_, Stores::Open(connectors_, scope_, standby_config_));
  Stores& stores = *standby_stores_;
  // A daemon that could never become active says so now, not at a failover.
  CO_ASSIGN_OR_RETURN(const Stored stored,
                      co_await Persist(scope_, [&] { return stores.database->ReadStored(); }));
  ChooseConfig(stored.schema);
  CO_RETURN_IF_ERROR(CheckUsable(stored, config_));
  if (unflushed_ != stored.position.claim) unflushed_.reset();
  CO_RETURN_IF_ERROR((co_await JournalEnd(stores)).status());
  if (!continuity_.membership) {
    CO_ASSIGN_OR_RETURN(continuity_.membership, connectors_.JoinGroup());
  }
  CO_ASSIGN_OR_RETURN(journal_, connectors_.NewJournalProducer(scope_));
  Become(Role::kStandby);
  const Status taken =
      co_await continuity_.tenure.Take(scope_, *stores.database, Tenure::Manner::kWait);
  co_return taken;
}

// Only the file says where a cell is, and what a topic may do. So it is read again if that helps.
void Term::ChooseConfig(const schema::Schema& stored) {
  Config& known = continuity_.config;
  if (!HasSameSettings(stored, known.wanted) && continuity_.reread) {
    auto again = continuity_.reread();
    if (again.ok() && HasSameSettings(stored, again->wanted)) known = *std::move(again);
  }
  if (!HasSameSettings(stored, known.wanted)) WarnRarely(OlderFileText(known));
  config_ = known;
  std::erase_if(config_.topics, [&](const std::string& topic) {
    return std::ranges::count(stored.topics(), topic) == 0;
  });
}

// The tables can be altered at any moment, and then an error is no reason to stop.
Task<Status> Term::Recover() {
  Become(Role::kRecovering);
  CO_ASSIGN_OR_RETURN(const auto database, connectors_.NewDatabase(scope_));
  CO_ASSIGN_OR_RETURN(const Stored stored,
                      co_await Persist(scope_, [&] { return database->ReadStored(); }));
  ChooseConfig(stored.schema);
  CO_ASSIGN_OR_RETURN(stores_, Stores::Open(connectors_, scope_, config_));
  const schema::Schema wanted = WantedAsStored(stored.schema, config_.wanted);
  const auto stamp = co_await Persist(scope_, [&] { return database->ReadCatalogStamp(wanted); });
  Status status = co_await RecoverStores();
  if (status.ok()) status = co_await OpenPipeline();
  if (!IsUnsafe(status) && !IsRefusal(status)) co_return status;
  const auto now = co_await Persist(scope_, [&] { return database->ReadCatalogStamp(wanted); });
  co_return now.value_or("") == stamp.value_or("") ? status : Surprise("{}", Message(status));
}

Task<Status> Term::RecoverStores() {
  CO_ASSIGN_OR_RETURN(installation_, co_await FindInstallation(*stores_));
  const uint64_t epoch = installation_.stored.position.epoch;
  CO_RETURN_IF_ERROR(co_await ClaimAndFlush(*stores_, *journal_, installation_));
  unflushed_.reset();
  continuity_.membership->Commit(installation_.stored.cursors);
  CO_RETURN_IF_ERROR(co_await LeaveOutSlowCells(*stores_, installation_));
  const RebuildOptions options;
  CO_RETURN_IF_ERROR(co_await MendFollowers(*stores_, installation_, options));

  // Another term in between may have started that stage afresh.
  const std::optional<Position> done_at = std::exchange(continuity_.stage_done_at, std::nullopt);
  const bool advances = done_at && done_at->epoch == epoch &&
                        done_at->offset + 1 == installation_.stored.position.offset;
  if (installation_.is_altered) {
    const ChangeOptions by_daemon;
    CO_RETURN_IF_ERROR(
        co_await ChangeModel(*stores_, installation_, installation_.described, by_daemon));
  } else if (advances) {
    CO_RETURN_IF_ERROR(co_await AdvanceStage(*stores_, installation_));
  }
  co_return OkStatus();
}

Task<Status> Term::OpenPipeline() {
  if (const Status callable = CheckCallable(installation_.model); !callable.ok())
    spdlog::warn("{}; its calls are rejected", Message(callable));
  for (const schema::Table& table : installation_.stored.schema.held_up())
    WarnRarely(HeldUpText(table));
  CO_ASSIGN_OR_RETURN(auto sequences, co_await Persist(scope_, [&] {
                        return stores_->database->ReadSequences(installation_.model,
                                                                installation_.stored.position);
                      }));
  CO_ASSIGN_OR_RETURN(const IdState ids, co_await ReadIdState(*stores_, installation_));
  Pipeline::Databases databases;
  for (auto* one : {&databases.for_chores, &databases.for_turns, &databases.for_cold_rows,
                    &databases.for_facts}) {
    CO_ASSIGN_OR_RETURN(*one, connectors_.NewDatabase(scope_));
  }
  CO_ASSIGN_OR_RETURN(const SessionRules session, RulesOf(installation_.model));
  pipeline_ = std::make_unique<Pipeline>(*stores_, installation_, session, *journal_,
                                         *continuity_.membership, std::move(sequences), ids,
                                         std::move(databases));
  const Status opened = co_await pipeline_->feed.Open();
  co_return opened;
}

Task<Status> Term::Activate() {
  scope_.Spawn(pipeline_->flusher.Run());
  pipeline_->committer.Start();
  pipeline_->absences.Start();
  if (installation_.stored.turn)
    CO_RETURN_IF_ERROR(co_await pipeline_->intake.AbsorbInherited(*installation_.stored.turn));
  CO_RETURN_IF_ERROR(co_await pipeline_->builder.Begin());
  CO_RETURN_IF_ERROR(scope_.Alive());
  ++connectors_.metrics.terms;
  Become(Role::kActive);
  if (continuity_.takes_events) scope_.Spawn(pipeline_->feed.Run());
  scope_.Spawn(Explained(pipeline_->intake.Run()));
  const auto wake = [this] { pipeline_->intake.Wake(); };
  scope_.Spawn(pipeline_->turns.Watch(wake));
  if (installation_.model.HasColdRows()) {
    scope_.Spawn(pipeline_->cold_reads.Run(wake));
    scope_.Spawn(pipeline_->memory.Run(wake));
    pipeline_->evictor.Start();
  }
  const bool is_whole = installation_.model.stage == Stage::kWhole;
  scope_.Spawn(Explained(is_whole ? pipeline_->mover.Run() : Build()));
  pipeline_->housekeeper.Start();
  co_return OkStatus();
}

Task<Status> Term::Explained(Task<Status> task) {
  const Status status = co_await task;
  const Status verdict =
      co_await pipeline_->schema_watch.Explain(*pipeline_->second_connection, status);
  co_return verdict;
}

// Events go on during most of the last flush.
Task<Status> Term::Build() {
  CO_RETURN_IF_ERROR(co_await pipeline_->builder.Run());
  const Position head = pipeline_->committer.Head();
  pipeline_->flusher.HurryTo(head);
  while (!pipeline_->flusher.Stored().Covers(head) || pipeline_->intake.IsInTurn())
    CO_RETURN_IF_ERROR(co_await scope_.Wait(pipeline_->progress));
  has_built_ = true;
  ending_.Notify();
  co_return OkStatus();
}

Task<Status> Term::FinishTurn() {
  pipeline_->turns.Stop();
  const absl::Duration deadline = scope_.Clock().Elapsed() + kTurnGrace;
  while (pipeline_->intake.IsInTurn() && scope_.Clock().Elapsed() < deadline)
    CO_RETURN_IF_ERROR(
        co_await scope_.Wait(pipeline_->progress, deadline - scope_.Clock().Elapsed()));
  co_return OkStatus();
}

Task<Status> Term::FlushAll() {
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
  co_return OkStatus();
}

Task<Status> Term::Drain() {
  Become(Role::kStopping);
  CO_RETURN_IF_ERROR(co_await FlushAll());
  if (pipeline_->turns.IsPostgresOut()) co_return OkStatus();
  const Status left_open = co_await pipeline_->turns.LeaveOpen();
  if (!left_open.ok())
    spdlog::warn("no session can take a turn until a daemon runs: {}", Message(left_open));
  co_return OkStatus();
}

}  // namespace cellsync
