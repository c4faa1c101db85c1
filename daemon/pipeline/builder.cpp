#include "daemon/pipeline/builder.h"

#include "core/model/build.h"
#include "core/plan/totals.h"

namespace cellsync {
namespace {

constexpr size_t kTotalsAtOnce = 2000;
constexpr absl::Duration kBuildPause = absl::Milliseconds(200);

bool HasSums(const Table& table) {
  return table.is_unbuilt || std::ranges::any_of(table.counters, &Grouping::is_unbuilt);
}

// By counter and group.
using Sums = std::map<size_t, std::map<std::string, std::string>>;

Task<StatusOr<int64_t>> SumRows(Snapshot& snapshot, const Table& table, Sums& sums) {
  for (int64_t count = 0;;) {
    CO_ASSIGN_OR_RETURN(const std::vector<Row> rows, co_await snapshot.NextRows(table, false));
    if (rows.empty()) co_return count;
    count += std::ssize(rows);
    for (size_t i = 0; i < table.counters.size(); ++i) {
      if (!table.counters[i].is_unbuilt) continue;
      for (const Row& row : rows) AddDifferences(table, table.counters[i], {}, row, sums[i]);
    }
  }
}

}  // namespace

// Totals and counts start from zero here, and events add to them. What the tables held at this
// moment is added later, which comes to the same.
Task<Status> Builder::Begin() {
  if (model_.stage != Stage::kFilling) co_return OkStatus();
  const Keys keys(model_);
  BuildStep step{.starts_filling = true};
  for (const Table& table : model_.tables) {
    if (table.is_unbuilt) step.swept.push_back(keys.Count(table));
    for (const Grouping& counter : table.counters) {
      if (!counter.is_unbuilt) continue;
      step.swept.push_back(keys.Counter(table, counter));
      step.swept.push_back(keys.CounterParts(table, counter));
    }
  }
  const Position head = committer_.Head();
  if (std::ranges::any_of(model_.tables, HasSums)) {
    CO_ASSIGN_OR_RETURN(snapshot_, co_await Persist(stores_.scope, [&] {
                          return stores_.database->OpenSnapshot(model_, head.epoch);
                        }));
    if (snapshot_->State().position != head) co_return Surprise("PostgreSQL's position has moved");
  }
  std::optional<RowWalk> no_walk;
  CO_RETURN_IF_ERROR(co_await intake_.PlanBuild(step, no_walk));
  while (committer_.Applied() != committer_.Head())
    CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
  co_return OkStatus();
}

Task<Status> Builder::Run() {
  Task<Status> first = model_.stage == Stage::kSweeping ? Sweep() : AddUp();
  CO_RETURN_IF_ERROR(co_await first);
  for (const Table& table : model_.tables) {
    if (model_.stage == Stage::kFilling &&
        (table.has_unbuilt_values || model_.HasUnbuiltPart(table)))
      CO_RETURN_IF_ERROR(co_await Fill(table));
  }
  co_return OkStatus();
}

// It waits for a server that is out, which may yet come back with its stale keys.
Task<Status> Builder::Sweep() {
  std::vector<Model> former;
  for (const schema::Schema& schema : installation_.stored.former) {
    CO_ASSIGN_OR_RETURN(former.emplace_back(), BuildModel(schema));
  }
  const StaleKeys stale(model_, std::move(former));
  for (const auto& follower : stores_.followers) {
    for (;;) {
      const Status status = co_await SweepServer(*follower, stale);
      if (status.ok()) break;
      if (!absl::IsUnavailable(status)) co_return status;
      CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(kBuildPause));
    }
  }
  co_return OkStatus();
}

// Nothing writes a stale key, so the server has them all wherever in this epoch it is.
Task<Status> Builder::SweepServer(Follower& follower, const StaleKeys& stale) {
  if (stores_.out.contains(follower.Server())) co_return Unavailable("it is out");
  const Commands greeting{"DBSIZE"};
  CO_RETURN_IF_ERROR((co_await follower.Reader().Send(greeting)).status());
  const std::string identity = follower.Reader().Identity();
  for (std::string cursor = "0";;) {
    const Commands scan{"SCAN", cursor, "COUNT", "2000"};
    CO_ASSIGN_OR_RETURN(Replies replies, co_await follower.Reader().Continue(scan));
    // A cursor means nothing to another server.
    if (follower.Reader().Identity() != identity) co_return Unavailable("it was replaced");
    ScanPage page(std::move(replies[0]));
    BuildStep step;
    for (Reply& key : page.items) {
      if (stale.Contains(key.text)) step.swept.push_back(std::move(key.text));
    }
    if (!step.swept.empty()) CO_RETURN_IF_ERROR(co_await intake_.Build(step, nullptr));
    if (page.IsLast()) co_return OkStatus();
    cursor = page.cursor;
  }
}

// The snapshot holds up an ALTER TABLE, and that holds up the planner. So it is read to its end
// before anything waits for the planner.
Task<Status> Builder::AddUp() {
  std::map<size_t, Sums> sums;
  BuildStep step;
  for (const Table& table : model_.tables) {
    if (!HasSums(table)) continue;
    CO_ASSIGN_OR_RETURN(const int64_t rows, co_await SumRows(*snapshot_, table, sums[table.id]));
    if (table.is_unbuilt) step.counted[table.id] = rows;
  }
  snapshot_.reset();
  for (const auto& [table, counters] : sums) {
    for (const auto& [counter, groups] : counters) {
      for (const auto& [group, amount] : groups) {
        step.additions.emplace_back(FactId::Of(FactId::Kind::kTotal, table, counter, group),
                                    amount);
        if (step.additions.size() < kTotalsAtOnce) continue;
        CO_RETURN_IF_ERROR(co_await intake_.Build(step, nullptr));
        step = {};
      }
    }
  }
  const Status status = co_await intake_.Build(step, nullptr);
  co_return status;
}

// Events wait during a step, so they get at least as long as it took.
Task<Status> Builder::Fill(const Table& table) {
  Runtime& clock = stores_.scope.Clock();
  for (RowWalk walk{.table = table.id}; !walk.is_over;) {
    const BuildStep step{.table = table.id};
    const absl::Duration began = clock.Elapsed();
    CO_RETURN_IF_ERROR(co_await intake_.Build(step, &walk));
    CO_RETURN_IF_ERROR(
        co_await stores_.scope.Sleep(std::min(clock.Elapsed() - began, kBuildPause)));
  }
  co_return OkStatus();
}

}  // namespace cellsync
