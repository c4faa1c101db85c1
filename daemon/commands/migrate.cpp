#include <algorithm>
#include <functional>
#include <utility>

#include "connectors/postgres/catalog.h"
#include "connectors/postgres/guards.h"
#include "connectors/postgres/inbox.h"
#include "connectors/postgres/own_tables.h"
#include "connectors/postgres/parked_rows.h"
#include "connectors/postgres/residents.h"
#include "core/model/build.h"
#include "core/model/fingerprint.h"
#include "daemon/commands/commands.h"
#include "daemon/recovery/catch_up.h"
#include "daemon/recovery/change.h"
#include "daemon/recovery/recovery.h"
#include "daemon/takeover/epoch.h"
#include "daemon/takeover/lease.h"
#include "daemon/takeover/preflight.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

constexpr int kClaims = 5;

class Migration {
 public:
  Migration(Context& context, Stores& stores, const MigrateOptions& options)
      : context_(context),
        stores_(stores),
        config_(context.config),
        dry_run_(options.dry_run),
        accepts_lost_writes_(options.accepts_lost_writes) {}

  Task<Status> Run() {
    const auto described = co_await stores_.database->Describe(config_.wanted);
    CO_RETURN_IF_ERROR(config_.BlameTables(described.status()));
    CO_ASSIGN_OR_RETURN(const std::optional<Stored> stored, co_await context_.WithSql(&FindStored));
    schema_ = stored && Differences(stored->schema, *described).empty()
                  ? WithStoredIndexes(stored->schema, *described)
                  : *described;
    auto model = BuildModel(schema_);
    CO_RETURN_IF_ERROR(config_.BlameTables(model.status()));
    CO_RETURN_IF_ERROR(CheckCallable(*model));
    next_.model = *std::move(model);
    Task<Status> work = stored ? Update(*stored) : Install();
    const Status status = co_await work;
    co_return status;
  }

 private:
  Task<Status> Install() {
    const std::vector<Model> none;
    CO_RETURN_IF_ERROR(co_await RefuseTakenKeys(stores_, next_.model, none));
    CO_RETURN_IF_ERROR((co_await LookAtFollowers(stores_, 0)).status());
    if (dry_run_) {
      Say("- create the schema {}, and the topics that are missing", config_.own_schema);
      for (const Table& table : next_.model.tables) Say("- guard and load table {}", table.name);
      co_return OkStatus();
    }
    CO_RETURN_IF_ERROR(co_await CreateTopics(context_));
    CO_RETURN_IF_ERROR(co_await RefuseUsedJournal(stores_));
    CO_ASSIGN_OR_RETURN(const auto journal, context_.connectors.NewJournalProducer(context_.scope));
    Runtime& chance = context_.loop;
    const Position start{
        .installation = chance.Random(), .epoch = chance.Random(), .entry = chance.Random()};
    Stored& stored = next_.stored;
    CO_ASSIGN_OR_RETURN(stored.position, co_await AppendClaim(stores_, *journal, start));
    stored.schema = schema_;
    stored.buckets = DealBuckets(next_.model.cells);
    CO_RETURN_IF_ERROR(co_await AddNewTopics());
    CO_RETURN_IF_ERROR(co_await context_.WithSql([&](Sql& sql) -> Status {
      RETURN_IF_ERROR(sql.Begin());
      RETURN_IF_ERROR(CreateOwnTables(sql));
      RETURN_IF_ERROR(Guard(sql));
      RETURN_IF_ERROR(WriteStored(sql, stored));
      return sql.Commit();
    }));
    CO_RETURN_IF_ERROR((co_await TakeLease(context_)).status());
    const Status status = co_await Load();
    co_return status;
  }

  Task<Status> Update(const Stored& stored) {
    const std::vector<std::string> differences = Differences(stored.schema, schema_);
    CO_ASSIGN_OR_RETURN(auto unguarded, co_await context_.WithSql(
                                            [&](Sql& sql) { return FindUnguarded(sql, schema_); }));
    for (const schema::Table& table : schema_.tables()) {
      if (table.particulars().lacks_capture() || table.particulars().has_strayed())
        unguarded.push_back(table.sql_name());
    }
    CO_ASSIGN_OR_RETURN(const auto standings,
                        co_await LookAtFollowers(stores_, stored.position.installation));
    if (!dry_run_) CO_RETURN_IF_ERROR(co_await CreateTopics(context_));
    const bool is_new = !differences.empty() || !unguarded.empty();
    const bool is_unfinished = stored.schema.stage() != schema::Schema::WHOLE;
    const bool changes = is_new || is_unfinished;
    CO_ASSIGN_OR_RETURN(const bool strengthens, co_await StrengthenWeakGuards());
    std::vector<std::string> steps;
    if (stored.has_old_format) steps.emplace_back("upgrade cellsync's tables");
    if (accepts_lost_writes_)
      steps.emplace_back("flush the journal, without what lost turns wrote to other tables");
    for (const auto& follower : stores_.followers) {
      const Standing& standing = standings[follower->Server()];
      if (!standing.ready || !standing.position ||
          standing.position->epoch != stored.position.epoch) {
        steps.push_back("load " + follower->Name());
      } else if (standing.has_old_format) {
        steps.push_back("upgrade " + follower->Name());
      }
    }
    if (!changes && steps.empty()) {
      if (!strengthens) Say("Nothing to do: the tables, the configuration and Redis agree.");
      co_return OkStatus();
    }
    CO_RETURN_IF_ERROR(CheckCells(stored));
    if (changes) CO_RETURN_IF_ERROR(co_await CheckNewNames(stored));
    CO_ASSIGN_OR_RETURN(const Amendment amendment, co_await Plan(stored, unguarded, changes));
    for (const std::string& difference : differences) Say("Changed: {}", difference);
    for (const auto* list : {&amendment.Steps(), &std::as_const(steps)}) {
      for (const std::string& step : *list) Say("- {}", step);
    }
    if (dry_run_) co_return OkStatus();

    // No daemon could follow these.
    const bool needs_stop = accepts_lost_writes_ || stored.schema.prefix() != schema_.prefix();
    CO_ASSIGN_OR_RETURN(const auto journal,
                        co_await TakeLease(context_, needs_stop ? Tenure::Manner::kRefuse
                                                                : Tenure::Manner::kReplaceDaemon));
    if (context_.tenure.HasReplacedDaemon()) {
      const Status status = co_await ChangeBesideDaemons(*journal, unguarded);
      co_return status;
    }
    CO_ASSIGN_OR_RETURN(Installation current, co_await ReadInstallationAsStored(context_));
    if (current.stored.position.epoch != stored.position.epoch)
      co_return Surprise("another `migrate` or `reset` has run meanwhile");
    CO_RETURN_IF_ERROR(co_await ClaimAndFlush(stores_, *journal, current, accepts_lost_writes_));
    // The flush may have stored moves.
    CO_RETURN_IF_ERROR(CheckCells(current.stored));
    next_.stored = current.stored;
    if (changes) {
      // Only now is the turn closed.
      CO_ASSIGN_OR_RETURN(const Amendment in_full,
                          co_await Plan(current.stored, unguarded, changes));
      CO_RETURN_IF_ERROR(co_await Change(current, in_full));
    }
    const Status status = co_await Load();
    co_return status;
  }

  // Events wait only until the new model is stored. The daemon then builds its keys.
  Task<Status> ChangeBesideDaemons(Producer& journal, const std::vector<std::string>& unguarded) {
    Installation current;
    // The daemon may go on flushing for a moment.
    for (int attempt = 1;; ++attempt) {
      CO_ASSIGN_OR_RETURN(current, co_await ReadInstallationAsStored(context_));
      const Status flushed = co_await ClaimAndFlush(stores_, journal, current);
      if (flushed.ok()) break;
      if (!IsSurprise(flushed) || attempt == kClaims) co_return flushed;
    }
    CO_RETURN_IF_ERROR(CheckCells(current.stored));
    CO_RETURN_IF_ERROR(co_await LeaveOutSlowCells(stores_, current));
    const RebuildOptions rebuilding;
    CO_RETURN_IF_ERROR(co_await MendFollowers(stores_, current, rebuilding));
    if (!unguarded.empty() || !Differences(current.stored.schema, schema_).empty()) {
      next_.stored = current.stored;
      CO_RETURN_IF_ERROR(co_await AddNewTopics());
      const ChangeOptions options{
          .is_by_owner = true, .doubts = {.tables = unguarded}, .new_topics = next_.stored.cursors};
      CO_RETURN_IF_ERROR(co_await ChangeModel(stores_, current, schema_, options));
    }
    CO_RETURN_IF_ERROR(co_await context_.tenure.GiveUp());
    PrintNote("The active daemon does the rest, also if this command is stopped.");
    CO_RETURN_IF_ERROR(co_await AwaitBuilt(context_));
    Say("Migrated {} beside the daemons.", Counted(std::ssize(next_.model.tables), "table"));
    co_return OkStatus();
  }

  // A new epoch absorbs no turn, whose rows may be of any shape between the old and the new. So the
  // tables that it has written are loaded anew, like those that anyone could write.
  Task<StatusOr<Amendment>> Plan(const Stored& stored, std::vector<std::string> unsure,
                                 bool begins_epoch) {
    if (stored.turn && begins_epoch) {
      const uint64_t turn = stored.turn->id;
      CO_ASSIGN_OR_RETURN(const auto written, co_await context_.WithSql([turn](Sql& sql) {
        return ReadInboxTables(sql, turn);
      }));
      for (const schema::Table& table : schema_.tables()) {
        if (written.contains(table.name())) unsure.push_back(table.sql_name());
      }
    }
    co_return Amendment::Between(stored.schema, schema_, {.tables = std::move(unsure)});
  }

  // This needs no term, so it also works beside a daemon. False if there is none to strengthen.
  Task<StatusOr<bool>> StrengthenWeakGuards() {
    CO_ASSIGN_OR_RETURN(const auto guards, co_await context_.WithSql(&FindWeakGuards));
    if (std::ranges::none_of(guards, &WeakGuard::is_ours)) co_return false;
    Say("- make the guards hold under session_replication_role = replica");
    if (!dry_run_) CO_RETURN_IF_ERROR(co_await context_.WithSql(&StrengthenGuards));
    co_return true;
  }

  Status CheckCells(const Stored& stored) const {
    for (const std::string& cell : stored.buckets) {
      if (config_.topology.cells.contains(cell)) continue;
      return Unsafe(
          "cell {0} still has rows; put it back in the configuration, and run `cellsync rebalance "
          "--drain {0}`",
          cell);
    }
    return OkStatus();
  }

  // Once the new epoch is stored every server is unsound, so if this is killed the next `migrate`
  // or daemon rebuilds them all. Each that is amended moves to the new epoch last.
  Task<Status> Change(const Installation& current, const Amendment& amendment) {
    CO_RETURN_IF_ERROR(co_await context_.WithSql(
        [&](Sql& sql) { return RefuseParked(sql, current.stored.schema, amendment); }));
    std::vector<RebuildTarget> sound;
    // No amendment adds ids.
    const bool has_new_ids = current.stored.turn && !current.stored.turn->events.verdicts.empty();
    const bool is_whole = current.model.stage == Stage::kWhole && current.model.held_up.empty();
    if (current.model.prefix == next_.model.prefix && !has_new_ids && is_whole) {
      CO_ASSIGN_OR_RETURN(const auto unsound, co_await CatchUpSound(stores_, current));
      for (Follower* follower : InOrderOfApplying(stores_)) {
        if (std::ranges::count(unsound, follower, &RebuildTarget::follower) > 0) continue;
        sound.push_back(
            {.follower = follower, .judged = follower->PositionText(current.stored.position)});
      }
    }
    next_.stored.former.push_back(next_.stored.schema);
    next_.stored.schema = schema_;
    next_.stored.cursors = next_.stored.CursorsPastTurn();
    CO_RETURN_IF_ERROR(co_await AddNewTopics());
    const std::function<Status(Sql&)> guard = [this, &amendment](Sql& sql) {
      RETURN_IF_ERROR(ForgetParents(sql));
      RETURN_IF_ERROR(RestartResidents(sql, next_.model, amendment.KeptResident()));
      return Guard(sql);
    };
    CO_RETURN_IF_ERROR(
        co_await StoreNewEpoch(context_, current.stored.position, next_.stored, guard));
    if (sound.empty()) co_return OkStatus();
    ProgressBar bar("Amending", "row");
    const RebuildOptions options{
        .amendment = &amendment,
        .on_progress = [&](int64_t rows, int64_t expected) { bar.Show(rows, expected); }};
    const auto amended = co_await Rebuild(stores_, next_, sound, options);
    rows_read_ = bar.Done();
    co_return amended.status();
  }

  // A parked row is kept in the columns that its table had.
  Status RefuseParked(Sql& sql, const schema::Schema& before, const Amendment& amendment) const {
    ASSIGN_OR_RETURN(const auto tables, sql.Rows("SELECT table_name, min(message) FROM " +
                                                 sql.Own("parked") + " GROUP BY 1"));
    for (const Row& table : tables) {
      const std::string name = table[0].value_or("");
      if (!amendment.Reshapes(name) || OnlyExcludesMore(before, schema_, name)) continue;
      return Unsafe(
          "table {} has parked rows, and its columns have changed: {}. Mend the table so that "
          "`cellsync parked retry` gets them in, "
          "or undo the change and discard them",
          table[0].value_or(""), table[1].value_or(""));
    }
    return OkStatus();
  }

  Task<Status> CheckNewNames(const Stored& stored) {
    std::vector<Model> ours;
    CO_ASSIGN_OR_RETURN(ours.emplace_back(), BuildModel(stored.schema));
    for (const schema::Schema& former : stored.former) {
      CO_ASSIGN_OR_RETURN(ours.emplace_back(), BuildModel(former));
    }
    const Status status = co_await RefuseTakenKeys(stores_, next_.model, ours);
    co_return status;
  }

  // A new topic is read from what is now its start.
  Task<Status> AddNewTopics() {
    for (const std::string& topic : config_.topics) {
      if (next_.stored.cursors.contains({.topic = topic, .number = 0})) continue;
      CO_ASSIGN_OR_RETURN(const auto starts, co_await stores_.cluster->Starts(topic));
      for (int32_t number = 0; number < std::ssize(starts); ++number)
        next_.stored.cursors[{.topic = topic, .number = number}].next = starts[number];
    }
    co_return OkStatus();
  }

  Status Guard(Sql& sql) const {
    RETURN_IF_ERROR(SetGuards(sql, schema_));
    ASSIGN_OR_RETURN(const schema::Schema now, ReadCatalogWithin(sql, config_.wanted));
    return Differences(schema_, now).empty()
               ? OkStatus()
               : Surprise("the tables were altered meanwhile; run `cellsync migrate` again");
  }

  Task<Status> Load() {
    CO_ASSIGN_OR_RETURN(const int64_t rows, co_await LoadRedis(context_, next_));
    CO_RETURN_IF_ERROR(co_await OpenIdleTurn(context_, next_));
    Say("Migrated {}; read {} for Redis.", Counted(std::ssize(next_.model.tables), "table"),
        Counted(rows_read_ + rows, "row"));
    co_return OkStatus();
  }

  Context& context_;
  Stores& stores_;
  const Config& config_;
  const bool dry_run_;
  const bool accepts_lost_writes_;
  schema::Schema schema_;
  Installation next_;
  int64_t rows_read_ = 0;
};

}  // namespace

Task<Status> MigrateCommand(Context& context, const MigrateOptions& options) {
  CO_ASSIGN_OR_RETURN(Stores* const stores, context.OpenStores());
  Migration migration(context, *stores, options);
  const Status status = co_await migration.Run();
  co_return status;
}

}  // namespace cellsync
