#include "daemon/commands/commands.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

constexpr absl::Duration kPoll = absl::Milliseconds(25);

class Sync {
 public:
  explicit Sync(Stores& stores) : stores_(stores) {}

  Task<Status> ReadGoal() {
    for (const std::string& topic : stores_.config.topics) {
      CO_ASSIGN_OR_RETURN(const auto ends, co_await stores_.cluster->Ends(topic));
      for (int32_t number = 0; number < std::ssize(ends); ++number)
        goal_[{.topic = topic, .number = number}].next = ends[number];
    }
    co_return OkStatus();
  }

  // The answer is no, with what is missing, until it is done.
  Task<Status> Check() {
    if (!flushed_) {
      CO_ASSIGN_OR_RETURN(Stored stored, co_await stores_.database->ReadStored());
      int64_t behind = 0;
      for (const auto& [partition, end] : goal_)
        behind += std::max<int64_t>(end.next - stored.cursors[partition].next, 0);
      if (behind > 0) co_return AnswerIsNo("PostgreSQL lacks {}", Counted(behind, "event"));
      flushed_ = stored.position;
    }
    const Position goal = *flushed_;
    CO_ASSIGN_OR_RETURN(const auto standings, co_await LookAtFollowers(stores_, goal.installation));
    for (const auto& follower : stores_.followers) {
      const Standing& standing = standings[follower->Server()];
      const bool same_epoch = standing.position && standing.position->epoch == goal.epoch;
      if (!same_epoch) flushed_.reset();
      if (!standing.ready || !same_epoch || standing.position->offset < goal.offset)
        co_return AnswerIsNo("{} has not caught up", follower->Name());
    }
    co_return OkStatus();
  }

 private:
  Stores& stores_;
  Cursors goal_;
  std::optional<Position> flushed_;
};

}  // namespace

Task<Status> SyncCommand(Context& context, absl::Duration timeout) {
  const absl::Duration deadline = context.loop.Elapsed() + timeout;
  CO_ASSIGN_OR_RETURN(Stores* const stores, context.OpenStores());
  CO_ASSIGN_OR_RETURN(const Stored stored, co_await stores->database->ReadStored());
  CO_RETURN_IF_ERROR((co_await LookAtFollowers(*stores, stored.position.installation)).status());
  Sync sync(*stores);
  CO_RETURN_IF_ERROR(co_await sync.ReadGoal());
  // A server that has answered once is waited for.
  for (;;) {
    const Status status = co_await sync.Check();
    if (status.ok()) break;
    if (!absl::IsNotFound(status) && !absl::IsUnavailable(status)) co_return status;
    if (context.loop.Elapsed() >= deadline)
      co_return Within(fmt::format("timed out after {}", absl::FormatDuration(timeout)), status);
    CO_RETURN_IF_ERROR(co_await context.scope.Sleep(kPoll));
  }
  CO_ASSIGN_OR_RETURN(const Value parked, co_await context.WithSql([](Sql& sql) {
    return sql.One("SELECT count(*) FROM " + sql.Own("parked"));
  }));
  if (context.json) Say(R"({{"synced": true, "parked": {}}})", IntegerOf(parked));
  co_return parked == "0" ? OkStatus()
                          : AnswerIsNo("PostgreSQL has refused {}; see `cellsync parked list`",
                                       Counted(IntegerOf(parked), "row"));
}

}  // namespace cellsync
