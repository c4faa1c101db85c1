#include "daemon/status/report.h"

#include <algorithm>

#include "connectors/postgres/lease.h"
#include "connectors/postgres/parked_rows.h"
#include "core/model/build.h"
#include "core/model/fingerprint.h"
#include "core/model/following.h"
#include "daemon/progress/journal_tail.h"
#include "daemon/progress/sync.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

// Whatever has waited this long is a problem.
constexpr absl::Duration kPatience = absl::Seconds(30);

constexpr absl::Duration kTimeForJournal = absl::Seconds(10);

class Gatherer {
 public:
  Gatherer(Context& context, Stores& stores)
      : context_(context), config_(context.config), stores_(stores) {}

  // Redis comes last, so that it does not seem behind only for having been read early.
  Task<Report> Run() {
    // A wait of this command's own can only be seen while it lasts.
    const auto asking = Start(context_.loop, AskPostgresAndTell());
    if (!asking.IsSet())
      Note(co_await context_.scope.Wait(postgres_answered_, Context::kPatience * 2 / 3));
    if (!asking.IsSet() || installation_) Note(co_await FindBlock());
    Note(co_await asking);
    Note(co_await AskKafka());
    for (const auto& follower : stores_.followers) {
      const size_t server = follower->Server();
      Report::Server& line = report_.servers.emplace_back();
      line.roles = config_.topology.RolesOf(server);
      line.address = config_.servers[server].Text();
      Note(co_await AskRedis(*follower, line));
    }
    // That explains all the others.
    if (installation_ && installation_->model.tables.empty() &&
        installation_->model.held_up.empty())
      report_.problems = {
          AnswerIsNo("the tables have been released; `cellsync migrate` caches them again")};
    co_return std::move(report_);
  }

 private:
  void Note(const Status& status) {
    if (!status.ok()) report_.problems.push_back(status);
  }

  // If PostgreSQL cannot be asked, that is a problem already.
  Task<Status> FindBlock() {
    const auto block = co_await context_.FindBlock();
    co_return block.ok() && *block ? AnswerIsNo("{}", **block) : OkStatus();
  }

  Task<Status> AskPostgresAndTell() {
    const Status status = co_await AskPostgres();
    postgres_answered_.Notify();
    co_return status;
  }

  Task<Status> AskPostgres() {
    CO_ASSIGN_OR_RETURN(Stored stored, co_await stores_.database->ReadStored());
    CO_ASSIGN_OR_RETURN(Model model, BuildModel(stored.schema));
    report_.postgres_offset = stored.position.offset;
    installation_ = {.stored = std::move(stored), .model = std::move(model)};
    CO_ASSIGN_OR_RETURN(report_.parked_rows, co_await context_.WithSql(&CountParked));
    Note(NoneParked(report_.parked_rows.value_or(0)));
    CO_ASSIGN_OR_RETURN(report_.turns, co_await context_.WithSql(&ReadTurnFigures));
    for (const TurnFigures::Session& session : report_.turns->sessions) {
      if (!session.visitor.IsWaiting() && !session.visitor.IsInside())
        Note(AnswerIsNo("{} is past the limit of its turn; end it with pg_terminate_backend",
                        Described(session)));
    }
    const absl::Duration silence = config_.silence;
    CO_ASSIGN_OR_RETURN(report_.active, co_await context_.WithSql([silence](Sql& sql) {
      return ReadActiveDaemon(sql, 2 * silence);
    }));
    if (!report_.active)
      Note(AnswerIsNo("no daemon is active; start one with `cellsync run`, or see its log"));
    const schema::Schema& schema = installation_->stored.schema;
    for (const schema::Table& table : schema.held_up()) Note(AnswerIsNo("{}", HeldUpText(table)));
    for (const schema::Table& table : schema.tables()) {
      if (table.has_unbuilt()) report_.building.push_back(table.name());
    }
    if (!HasSameSettings(schema, config_.wanted)) Note(AnswerIsNo("{}", OlderFileText(config_)));
    const auto current = co_await ReadInstallation(stores_);
    co_return current.status();
  }

  Task<Status> AskKafka() {
    CO_ASSIGN_OR_RETURN(KafkaAdmin* const kafka, context_.Kafka());
    CO_ASSIGN_OR_RETURN(const Cursors ends, co_await ReadTopicEnds(stores_));
    CO_ASSIGN_OR_RETURN(auto daemons, co_await kafka->Members(config_.group));
    if (const auto active = std::ranges::find(daemons, report_.active); active != daemons.end())
      daemons.erase(active);
    report_.standbys = std::move(daemons);
    if (!installation_) co_return OkStatus();
    CO_ASSIGN_OR_RETURN(const JournalTail tail,
                        co_await ReadJournalTail(stores_, *installation_, kTimeForJournal));
    if (!tail.continues)
      co_return Unsafe("the journal does not continue PostgreSQL's position; see `cellsync reset`");
    const absl::Time now = context_.loop.Now();
    report_.seq = tail.seq;
    report_.head = tail.head.offset;
    report_.lag = OffsetsBetween(tail.cursors, ends);
    report_.lag_by_partition = OffsetsBehind(tail.cursors, ends);
    report_.dirty_rows = tail.dirty_rows;
    report_.dirty_age =
        absl::Trunc(now - std::min(now, tail.oldest.value_or(now)), absl::Milliseconds(100));
    if (report_.dirty_age > config_.flush_interval + kPatience)
      Note(AnswerIsNo("changes have waited {} for a flush; see the daemon's log",
                      absl::FormatDuration(report_.dirty_age)));
    CO_ASSIGN_OR_RETURN(const Cursors young, co_await ReadTopicOffsets(stores_, now - kPatience));
    if (const int64_t late =
            std::min(OffsetsBetween(tail.cursors, young), OffsetsBetween(tail.cursors, ends)))
      Note(AnswerIsNo("{} from over {} ago still unread", Counted(late, "event"),
                      absl::FormatDuration(kPatience)));
    CO_ASSIGN_OR_RETURN(const auto young_records,
                        co_await kafka->OffsetsAt(config_.JournalTopic(), now - kPatience));
    overdue_offset_ = std::min(tail.head.offset, young_records.at(0) - 1);
    co_return OkStatus();
  }

  Task<Status> AskRedis(Follower& follower, Report::Server& line) {
    CO_ASSIGN_OR_RETURN(const Standing standing, co_await follower.Look());
    Commands ask{"INFO", "memory"};
    ask.Add({"GET", OwnKeys(config_.wanted.prefix()).Short()});
    if (installation_) {
      for (const Table& table : installation_->model.tables)
        ask.Add({"SCARD", Keys(installation_->model).KeySet(table)});
    }
    CO_ASSIGN_OR_RETURN(const Replies replies, co_await follower.Reader().Send(ask));
    int64_t rows = 0;
    for (const Reply& reply : replies) rows += reply.integer;
    if (installation_) line.rows = rows;
    line.bytes = ToNumber(InfoField(replies[0].text, "used_memory"));
    if (standing.position) line.offset = standing.position->offset;
    line.state = StateOf(standing);
    const int64_t limit = ToNumber(InfoField(replies[0].text, "maxmemory")).value_or(0);
    if (limit > 0 && line.bytes >= limit) line.state = "at maxmemory";
    if (line.state == "ready" && !replies[1].IsNil()) {
      line.state = "short of memory";
      co_return AnswerIsNo(
          "{} is short of memory, so rows are evicted early and more events wait for PostgreSQL; "
          "raise its maxmemory",
          follower.Name());
    }
    co_return line.state == "ready" ? OkStatus()
                                    : AnswerIsNo("{} is {}", follower.Name(), line.state);
  }

  std::string StateOf(const Standing& standing) const {
    if (standing.rebuilding) return "being rebuilt";
    if (!standing.text) return "empty";
    if (!standing.ready || !standing.position) return "not ready";
    if (installation_ && standing.position->epoch != installation_->stored.position.epoch)
      return "out of step with PostgreSQL";
    return standing.position->offset < overdue_offset_ ? "behind" : "ready";
  }

  Context& context_;
  const Config& config_;
  Stores& stores_;
  Report report_;
  std::optional<Installation> installation_;
  int64_t overdue_offset_ = -1;
  Signal postgres_answered_;
};

}  // namespace

std::string Described(const TurnFigures::Session& session) {
  return fmt::format("session {} (role {}, application {})", session.visitor.pid,
                     Quoted(session.role), Quoted(session.application));
}

Task<StatusOr<Report>> GatherReport(Context& context) {
  CO_ASSIGN_OR_RETURN(Stores* const stores, context.OpenStores());
  Gatherer gatherer(context, *stores);
  Report report = co_await gatherer.Run();
  co_return report;
}

}  // namespace cellsync
